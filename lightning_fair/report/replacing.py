"""Which files a report may take the place of."""

import json
from typing import IO

from lightning_fair.files import PathLike, join, require_replaceable

#: Every audit's page, of any version, ends with this. No study's does.
_FOOTER = b"Made by lightning_fair from <code>audit.json</code>"


def require_free(folder: PathLike, for_run: bool = False, overwrite: bool = False) -> None:
    """Stop unless the folder's `audit.json` and `report.html` are absent, or are those of an earlier audit.

    Args:
        folder: Where the report will go.
        for_run: Whether it is the report of a training run. Only that may replace another run's.
        overwrite: The user's leave to replace anything.
    """

    def is_record(file: IO[bytes]) -> bool:
        record = json.load(file)
        is_audit = isinstance(record, dict) and record.keys() >= {"format", "verdict", "gaps"}
        return is_audit and (for_run or "run" not in record)

    kind = "an earlier report" if for_run else "from an earlier `audit`"
    require_replaceable(join(folder, "audit.json"), kind, is_record, overwrite)
    require_replaceable(join(folder, "report.html"), kind, lambda file: _FOOTER in file.read(), overwrite)
