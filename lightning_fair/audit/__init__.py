"""Turn any model's decisions into the `audit.json` record. Imports neither torch nor Lightning."""

from lightning_fair.audit.record import summarise
from lightning_fair.audit.stored import read_audit
from lightning_fair.audit.subgroups import find_subgroups
from lightning_fair.audit.table import audit
from lightning_fair.audit.tally import Tally
from lightning_fair.audit.verdict import exit_code

__all__ = ["Tally", "audit", "exit_code", "find_subgroups", "read_audit", "summarise"]
