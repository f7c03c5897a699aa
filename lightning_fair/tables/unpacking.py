"""A table's file, on a disk or at an address, taken out of any compression around it."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from lightning_fair.errors import InputError, listed
from lightning_fair.files import PathLike, is_remote, open_binary
from lightning_fair.tables.arrow import require_pyarrow
from lightning_fair.tables.sizes import require_bytes

#: Past this size, contents are measured before they are held, so that a small archive cannot fill the memory.
_TRUSTED_BYTES = 2**28


class TableFile(NamedTuple):
    #: What the user named, for messages.
    source: str
    #: The innermost name, whose suffix gives the format.
    name: PurePosixPath
    content: Path | bytes

    @property
    def suffix(self) -> str:
        return self.name.suffix.lower()

    def readable(self) -> Path | io.BytesIO:
        return self.content if isinstance(self.content, Path) else io.BytesIO(self.content)

    def read_bytes(self) -> bytes:
        return self.content.read_bytes() if isinstance(self.content, Path) else self.content


def _open_with_arrow(codec: str, packed: Path | io.BytesIO) -> Any:
    return require_pyarrow(f"Reading {codec}").input_stream(packed, compression=codec)


_COMPRESSIONS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".gzip": gzip.open,
    ".tgz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(_open_with_arrow, "zstd"),
    ".lz4": partial(_open_with_arrow, "lz4"),
}
#: zipfile raises RuntimeError for a password, and for a method of compression that it lacks.
_BROKEN = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


def _read_within_limit(open_stream: Callable[[], Any], source: str) -> bytes:
    with open_stream() as stream:
        blocks, size = [], 0
        while block := stream.read(2**22):
            size += len(block)
            require_bytes(size, f"bytes or more in {source} once it is unpacked")
            blocks.append(block)
            if size > _TRUSTED_BYTES:
                blocks.clear()
    if size <= _TRUSTED_BYTES:
        return b"".join(blocks)
    with open_stream() as stream:
        return stream.read()


@contextmanager
def _archive(file: TableFile) -> Iterator[dict[str, Callable[[], Any]]]:
    """How to open each file in a zip or tar archive, by name."""
    packed = file.readable()
    if file.suffix == ".zip":
        with zipfile.ZipFile(packed) as zipped:
            yield {item.filename: partial(zipped.open, item) for item in zipped.infolist() if not item.is_dir()}
    else:
        with tarfile.open(packed, "r:") if isinstance(packed, Path) else tarfile.open(None, "r:", packed) as tar:
            yield {item.name: partial(tar.extractfile, item) for item in tar if item.isfile()}


def _only_member(file: TableFile) -> TableFile:
    with _archive(file) as members:
        # macOS adds a hidden twin of each file.
        names = [name for name in members if not PurePosixPath(name).name.startswith(".")]
        if len(names) != 1:
            found = f"{len(names)} files: {listed(names)}" if names else "no file"
            raise InputError(f"{file.source} holds {found}. Unpack it, and name the table's file or folder.")
        # pandas gives the table in a .tar.gz the name of the archive.
        name = PurePosixPath(names[0].removesuffix(".tar.gz"))
        return TableFile(file.source, name, _read_within_limit(members[names[0]], file.source))


def _decompressed(file: TableFile) -> TableFile:
    content = _read_within_limit(lambda: _COMPRESSIONS[file.suffix](file.readable()), file.source)
    return TableFile(file.source, file.name.with_suffix(".tar" if file.suffix == ".tgz" else ""), content)


def locate(source: PathLike) -> TableFile:
    if is_remote(source):
        content = _read_within_limit(partial(open_binary, source), str(source))
        return TableFile(str(source), PurePosixPath(source), content)
    path = Path(source).expanduser()
    require_bytes(path.stat().st_size, f"bytes in {path}")
    return TableFile(str(path), PurePosixPath(path.name), path)


def unpack(file: TableFile) -> TableFile:
    """Undo one compression and then one archive, as in `.csv.gz`, `.zip` and `.tar.gz`."""
    try:
        if file.suffix in _COMPRESSIONS:
            file = _decompressed(file)
        return _only_member(file) if file.suffix in (".zip", ".tar") else file
    except _BROKEN as error:
        raise InputError(f"{file.source} cannot be unpacked as a {file.suffix} file: {error}") from error
