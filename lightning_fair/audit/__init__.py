"""Turn any model's decisions into the `audit.json` record. Imports neither torch nor Lightning."""

from lightning_fair.audit.record import read_audit, summarise
from lightning_fair.audit.table import audit
from lightning_fair.audit.tally import Tally

__all__ = ["Tally", "audit", "read_audit", "summarise"]
