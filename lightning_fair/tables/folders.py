"""Which files of a folder make up its Parquet table."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from lightning_fair.errors import InputError
from lightning_fair.files import PathLike

SUFFIXES = (".parquet", ".pq", ".parq")
_LEFTOVERS = (".bak", ".old", ".orig", "~", ".tmp", ".part", ".inprogress", "._copying_")
#: Tables whose log says which files and rows are live: what gives each away, and a call that gives the live rows.
_LOGGED_TABLES = {
    "a Delta": ("_delta_log", "deltalake.DeltaTable(path).to_pandas()"),
    "an Iceberg": ("metadata/*.metadata.json*", "table.scan().to_pandas() in pyiceberg"),
    "a Hudi": (".hoodie", "spark.read.format('hudi').load(path)"),
}


def is_parquet(path: Path) -> bool:
    """Whether this is a Parquet file, by its name or else by its first bytes: Hive and Athena write no suffix."""
    if not path.is_file():
        return False
    if path.suffix.lower() in SUFFIXES:
        return True
    with path.open("rb") as file:
        # The magic bytes close the file as well, which tells it from text that starts with the same letters.
        return file.read(4) == b"PAR1" and file.seek(-4, os.SEEK_END) > 0 and file.read() == b"PAR1"


def _refuse_logged_table(folder: Path) -> None:
    for kind, (marker, call) in _LOGGED_TABLES.items():
        if any(folder.glob(marker)):
            raise InputError(
                f"{folder} is {kind} table, whose Parquet files also hold deleted and replaced rows. Export its "
                f"live rows to Parquet in another folder: read them with {call}."
            )


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    if any(place.is_relative_to(real) for place in above):
        return
    if not above or folder.is_symlink():
        for parent in real.parents:
            _refuse_logged_table(parent)
    _refuse_logged_table(folder)
    for path in folder.iterdir():
        if path.name.startswith(".") or (path.name.startswith("_") and "=" not in path.name):
            continue
        if path.is_dir():
            yield from _walk(path, (*above, real))
        elif not path.exists():
            raise InputError(f"{path} is a link to nothing, so rows may be missing. Mend or remove it.")
        elif not path.name.lower().endswith(_LEFTOVERS) and is_parquet(path):
            yield path


def parquet_files(source: PathLike) -> list[Path]:
    """A folder's Parquet files at any depth, in order of name, without writers' hidden and scratch files."""
    root = Path(source).expanduser()
    if root.is_file():
        return [root]
    try:
        found = sorted(_walk(root, ()))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or root}: {error.strerror or error}.") from error
    # A link such as `latest` leads to files that are in the table already. They count once, under their own names.
    under_own_name_last = sorted(found, key=lambda path: path.resolve() == root.resolve() / path.relative_to(root))
    files = sorted({path.resolve(): path for path in under_own_name_last}.values())
    if not files:
        raise InputError(f"There are no .parquet files in {root}.")
    return files


def partition_values(path: Path, root: Path) -> dict[str, str | None]:
    """The columns that a partitioned table keeps in folder names, as in `sex=Female/part-0.parquet`."""
    pairs = (part.split("=", 1) for part in path.relative_to(root).parent.parts if "=" in part)
    return {unquote(name): None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text) for name, text in pairs}
