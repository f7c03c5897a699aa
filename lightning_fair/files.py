"""Files on a disk or at an fsspec address such as `s3://bucket/run`, written whole or not at all.

An address must stay a string: `Path` would turn `s3://bucket` into a folder named `s3:`.

>>> report = join("memory://runs", "first", "report.html")
>>> write_text(report, "<p>Done</p>")
>>> exists(report), read_bytes(report)
(True, b'<p>Done</p>')
"""

import errno
import os
import posixpath
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from lightning_fair.errors import InputError

PathLike = str | os.PathLike[str]


def is_remote(path: PathLike) -> bool:
    return "://" in os.fspath(path)


def _locate(path: PathLike) -> tuple[Any, str]:
    """An address as a file system and a path in it."""
    import fsspec

    try:
        return fsspec.core.url_to_fs(path)
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot reach {path}: {error}") from error


def join(folder: PathLike, *names: str) -> str:
    return posixpath.join(folder, *names) if is_remote(folder) else str(Path(folder, *names).expanduser())


def exists(path: PathLike) -> bool:
    if not is_remote(path):
        return Path(path).expanduser().exists()
    system, place = _locate(path)
    return system.exists(place)


def is_folder(path: PathLike) -> bool:
    if not is_remote(path):
        return Path(path).expanduser().is_dir()
    system, place = _locate(path)
    return system.isdir(place)


def names_in(folder: PathLike) -> list[str]:
    """The names of a folder's files and folders, in order. A folder that does not exist has none."""
    if not is_folder(folder):
        return []
    if not is_remote(folder):
        return sorted(path.name for path in Path(folder).expanduser().iterdir())
    system, place = _locate(folder)
    return sorted(posixpath.basename(found.rstrip("/")) for found in system.ls(place, detail=False))


def open_binary(path: PathLike) -> IO[bytes]:
    """Open a file for reading, in a `with` block."""
    if not is_remote(path):
        return Path(path).expanduser().open("rb")
    system, place = _locate(path)
    return system.open(place, "rb")


def read_bytes(path: PathLike) -> bytes:
    with open_binary(path) as file:
        return file.read()


def _same_file(one: PathLike, other: PathLike) -> bool:
    if is_remote(one) and is_remote(other):
        return _locate(one) == _locate(other)
    one, other = (os.fspath(path).removeprefix("file://") for path in (one, other))
    if is_remote(one) or is_remote(other):
        return False
    return exists(one) and exists(other) and Path(one).expanduser().samefile(Path(other).expanduser())


def require_replaceable(
    path: PathLike, kind: str, is_of_kind: Callable[[IO[bytes]], bool], overwrite: bool = False
) -> None:
    """Stop if `path` holds anything but an earlier output of the kind that is about to be written.

    Args:
        path: The file to be written. It may be absent or empty.
        kind: For the message, such as "an earlier audit's report".
        is_of_kind: Judges the open file. A `ValueError`, as parsers raise, means no.
        overwrite: The user's leave to replace any file.
    """
    if overwrite or not exists(path) or is_folder(path):
        return
    with open_binary(path) as file, suppress(ValueError):
        empty = not file.read(1)
        file.seek(0)
        if empty or is_of_kind(file):
            return
    raise InputError(f"{path} exists and is not {kind}. Choose another path, or set `overwrite` (--overwrite).")


@contextmanager
def _renamed(target: Path) -> Iterator[Path]:
    scratch = target.with_name(f".{target.name[:50]}.{uuid.uuid4().hex[:8]}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(target)
    finally:
        with suppress(OSError):
            scratch.unlink()


@contextmanager
def _uploaded(target: PathLike) -> Iterator[Path]:
    system, place = _locate(target)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder, "upload.part")
        yield scratch
        # In an object store, folders are only a part of names, and making one would try to make the bucket.
        if not system.async_impl:
            system.makedirs(posixpath.dirname(place), exist_ok=True)
        with scratch.open("rb") as source, system.transaction, system.open(place, "wb") as destination:
            shutil.copyfileobj(source, destination)


@contextmanager
def atomic_path(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a local scratch path, whose file becomes `path` if the block succeeds.

    Args:
        path: The final name or address. Missing folders are made.
        inputs: Files that the caller reads, which `path` must not be.

    Raises:
        PermissionError: The file is protected, or, on Windows, open in another program. It is left as it was.
    """
    if any(_same_file(path, source) for source in inputs):
        raise InputError(f"{path} is also an input, and would be lost. Choose another output path.")
    try:
        if is_folder(path):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        with _uploaded(path) if is_remote(path) else _renamed(Path(path).expanduser()) as scratch:
            yield scratch
    except PermissionError as error:
        advice = "If another program has it open, close it there."
        raise PermissionError(errno.EACCES, f"Cannot write {path}: {error.strerror or error}. {advice}") from error
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror or error}") from error


def write_bytes(path: PathLike, content: bytes, inputs: Iterable[PathLike] = ()) -> None:
    with atomic_path(path, inputs) as scratch:
        scratch.write_bytes(content)


def write_text(path: PathLike, text: str, inputs: Iterable[PathLike] = ()) -> None:
    """Write UTF-8 whatever the locale, with line ends as they are given."""
    write_bytes(path, text.encode(), inputs)
