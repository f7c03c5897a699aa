"""The largest tables that are accepted. Past these, a file is a mistake or would exhaust memory."""

from lightning_fair.errors import InputError

MAX_FILE_BYTES = 4 * 2**30
MAX_ROWS = 50_000_000
#: NumPy's hypergeometric draws, which split the rows, stop here.
MAX_STREAMED_ROWS = 999_999_999
MAX_COLUMNS = 10_000
MAX_CLASSES = 100
MAX_GROUPS = 1_000
#: Rows times inputs that are held in memory: 8 GB of float32.
MAX_INPUT_CELLS = 2_000_000_000

STREAM_ADVICE = "Save it as a folder of Parquet files, which is streamed."


def require_within(count: int, limit: int, what: str, advice: str) -> None:
    if count > limit:
        raise InputError(f"There are {count:,} {what}, and the limit is {limit:,}. {advice}")


def require_bytes(count: int, what: str) -> None:
    require_within(count, MAX_FILE_BYTES, what, STREAM_ADVICE)


def require_size(rows: int, columns: int, source: object) -> None:
    require_within(rows, MAX_ROWS, f"rows in {source}", STREAM_ADVICE)
    require_within(columns, MAX_COLUMNS, f"columns in {source}", "Keep only the columns that you need.")
