"""Finding each row's worst perturbation in any training loop, and proving that there is none."""

from lightning_fair.adversaries.base import Adversary, perturb
from lightning_fair.adversaries.black_box import BlackBox
from lightning_fair.adversaries.certificates import NoCertificateError, certify, certify_unchanged
from lightning_fair.adversaries.pgd import PGD
from lightning_fair.adversaries.random_direction import RandomDirection
from lightning_fair.adversaries.robustness import Bracket, bracket, is_exact_for, radius_ceiling, withstands_attack
from lightning_fair.adversaries.trial import require_logits
from lightning_fair.adversaries.trs import TRS

__all__ = [
    "PGD",
    "TRS",
    "Adversary",
    "BlackBox",
    "Bracket",
    "NoCertificateError",
    "RandomDirection",
    "bracket",
    "certify",
    "certify_unchanged",
    "is_exact_for",
    "perturb",
    "radius_ceiling",
    "require_logits",
    "withstands_attack",
]
