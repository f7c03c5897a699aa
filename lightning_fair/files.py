"""Writing a file so that it appears whole or not at all, and never over an input."""

import errno
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lightning_fair.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its name if the block succeeds.

    Args:
        path: The final name. Missing folders are made.
        inputs: Files that the caller reads, which `path` must not be.
    """
    target = Path(path)
    if target.exists() and any(Path(source).exists() and target.samefile(source) for source in inputs):
        raise InputError(f"{target} is also an input, and would be lost. Choose another output path.")
    if target.is_dir():
        raise OSError(errno.EISDIR, f"Cannot write {target}: {os.strerror(errno.EISDIR)}")
    scratch = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {target}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_text(path: PathLike, text: str, inputs: Iterable[PathLike] = ()) -> None:
    with atomic_path(path, inputs) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")
