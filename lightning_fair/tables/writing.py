"""The output formats. `render` does the slow part, in any process; `open` appends its results to one file."""

import csv
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

import pandas as pd

from lightning_fair.errors import InputError
from lightning_fair.files import PathLike
from lightning_fair.tables.arrow import require_pyarrow
from lightning_fair.tables.folders import SUFFIXES
from lightning_fair.tables.formulas import plain_text

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def _printable(cells: pd.Series) -> pd.Series:
    """pandas prints a Parquet float32 of 0.1 as 0.10000000149011612, and leaves out the middle of a long list."""
    if cells.dtype.type in (list, dict, bytes):
        raise InputError(f"Column {cells.name!r} holds lists, records or bytes, so write a .parquet file.")
    return cells.astype("Float32") if str(cells.dtype) == "float[pyarrow]" else cells


@dataclass(frozen=True)
class Delimited:
    separator: str
    verbatim: bool

    def render(self, part: pd.DataFrame) -> tuple[bytes, list[bytes]]:
        """The header line, and the lines of the rows."""
        names, columns = pd.Series(part.columns.map(str)), [_printable(cells) for _, cells in part.items()]
        header = self._lines(pd.DataFrame([(names if self.verbatim else plain_text(names)).tolist()], dtype=object))
        if len(part) and len(columns) > 1 and find_spec("pyarrow"):
            from lightning_fair.tables.lines import join_lines

            if blocks := join_lines(columns, self.separator, self.verbatim):
                return header, blocks
        return header, [self._lines(pd.concat(columns if self.verbatim else map(plain_text, columns), axis=1))]

    def column_names(self, file: IO[bytes]) -> list[str]:
        """Of an existing file, to judge whether it is an earlier output. A ValueError if it is of another format."""
        return pd.read_csv(file, sep=self.separator, nrows=0, compression=None).columns.tolist()

    def _lines(self, part: pd.DataFrame) -> bytes:
        options: dict[str, Any] = {"sep": self.separator, "index": False, "header": False, "lineterminator": "\n"}
        lines = part.to_csv(None, **options)
        # Older Pythons leave a cell with a lone carriage return unquoted, which would split its row in two.
        return (part.to_csv(None, quoting=csv.QUOTE_ALL, **options) if "\r" in lines else lines).encode()

    @contextmanager
    def open(self, path: Path) -> Iterator[Callable[[Any], None]]:
        with path.open("wb") as file:

            def append(rendered: tuple[bytes, list[bytes]]) -> None:
                header, blocks = rendered
                file.writelines(blocks if file.tell() else [header, *blocks])

            yield append


class Parquet:
    def __init__(self) -> None:
        require_pyarrow("Writing Parquet")

    def column_names(self, file: IO[bytes]) -> list[str]:
        import pyarrow.parquet

        return pyarrow.parquet.read_schema(file).names

    def render(self, part: pd.DataFrame) -> Any:
        import pyarrow

        def column(cells: pd.Series) -> Any:
            # With no cell to show a type, a column of objects would get Parquet's null type.
            if cells.empty and cells.dtype == object:
                return pyarrow.array([], pyarrow.string())
            try:
                return pyarrow.array(cells, from_pandas=True)
            # A spreadsheet's column can mix numbers with text, and Parquet's cannot.
            except (pyarrow.ArrowInvalid, pyarrow.ArrowTypeError):
                return pyarrow.array(cells.astype("string"), from_pandas=True)

        if len(repeated := part.columns[part.columns.duplicated()]):
            raise InputError(f"Parquet cannot hold two columns named {repeated[0]!r}. Rename one, or write CSV.")
        return pyarrow.table({str(name): column(cells) for name, cells in part.items()})

    @contextmanager
    def open(self, path: Path) -> Iterator[Callable[[Any], None]]:
        import pyarrow.parquet

        writer: Any = None

        def widen(schema: Any) -> None:
            """Start again with wider types, as when a column is all null in one file and holds text in the next."""
            nonlocal writer
            earlier = path.with_suffix(".narrow.part")
            with ExitStack() as stack:
                batches = []
                if writer:
                    writer.close()
                    stack.callback(path.replace(earlier).unlink)
                    batches = stack.enter_context(pyarrow.parquet.ParquetFile(earlier, pre_buffer=False)).iter_batches()
                writer = pyarrow.parquet.ParquetWriter(path, schema)
                for batch in batches:
                    writer.write_batch(batch.cast(schema))

        def append(table: Any) -> None:
            try:
                schemas = [writer.schema, table.schema] if writer else [table.schema]
                schema = pyarrow.unify_schemas(schemas, promote_options="permissive")
                if not writer or schema != writer.schema:
                    widen(schema)
                writer.write_table(table.cast(schema))
            except (pyarrow.ArrowInvalid, pyarrow.ArrowTypeError) as error:
                raise InputError(f"The input files differ in a column's type, so write CSV. {error}") from error

        try:
            yield append
        finally:
            if writer:
                writer.close()


def format_for(output: PathLike, verbatim: bool) -> Delimited | Parquet:
    suffix = Path(output).suffix.lower()
    if suffix in SUFFIXES:
        return Parquet()
    if suffix not in _SEPARATORS:
        raise InputError(f"The output must be a .csv, .tsv or .parquet file, not {output}.")
    return Delimited(_SEPARATORS[suffix], verbatim)
