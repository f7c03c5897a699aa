"""Finding, checking and downloading the files of the built-in data sets."""

import os
from dataclasses import dataclass
from pathlib import Path

import pooch

from lightning_fair.errors import InputError
from lightning_fair.files import PathLike

DATA_VARIABLE = "LIGHTNING_FAIR_DATA"
_TIMEOUT_SECONDS = 20


def data_folder(data_dir: PathLike | None) -> Path:
    return Path(data_dir or os.environ.get(DATA_VARIABLE) or pooch.os_cache("lightning_fair")).expanduser()


@dataclass(frozen=True)
class RemoteFile:
    #: The file's place within the data folder.
    name: str
    #: The SHA-256 of the file at each address, in the order in which they are tried.
    sources: dict[str, str]

    def fetch(self, data_dir: PathLike | None) -> Path:
        """The path of a verified copy, downloaded if there is none yet. No existing file is ever changed."""
        path = data_folder(data_dir) / self.name
        if not path.exists():
            self._download(path)
        if not path.is_file() or pooch.file_hash(str(path)) not in self.sources.values():
            raise InputError(
                f"{path} is corrupt or is another file: its checksum is wrong. "
                "Delete or move it, and it will be downloaded again."
            )
        return path

    def _download(self, path: Path) -> None:
        failures = []
        for address, checksum in self.sources.items():
            try:
                # pooch writes under a scratch name, and renames the file only once its checksum is right.
                downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
                pooch.retrieve(address, f"sha256:{checksum}", path.name, path.parent, downloader=downloader)
                return
            except ValueError:
                failures.append(f"{address} (the download was corrupt: its checksum is wrong)")
            except OSError as error:
                # Errors of the network are OSErrors too, but only those of the disk have a `strerror`.
                failures.append(f"{address} ({error.strerror or type(error).__name__})")
        raise InputError(
            f"Cannot download {path.name}. Get it from one of these addresses and save it as {path}, or set "
            f"data_dir or {DATA_VARIABLE} to a folder that has {self.name}:\n  " + "\n  ".join(failures)
        )
