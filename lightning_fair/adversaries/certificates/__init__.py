"""Proofs that a decision holds everywhere in a region, by linear relaxation."""

from lightning_fair.adversaries.certificates.individual import certify_unchanged
from lightning_fair.adversaries.certificates.proof import NoCertificateError, certify

__all__ = ["NoCertificateError", "certify", "certify_unchanged"]
