import errno
import json
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from lightning_fair import InputError, files
from lightning_fair.files import atomic_path, join, read_bytes, require_replaceable, write_text


def test_text_appears_whole_in_new_folders(tmp_path):
    target = tmp_path / "a" / "b.txt"
    write_text(target, "é\r\n")
    assert target.read_bytes() == b"\xc3\xa9\r\n"
    assert list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failed_write_spares_the_earlier_file(tmp_path, error):
    target = tmp_path / "kept.txt"
    target.write_text("earlier")

    def fail():
        with atomic_path(target) as scratch:
            scratch.write_text("half")
            raise error

    with pytest.raises(type(error), match=r"kept\.txt: No space left" if error.args else None):
        fail()
    assert target.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [target]


def test_an_input_is_not_replaced_under_any_name(tmp_path):
    source, link = tmp_path / "rows.csv", tmp_path / "link.csv"
    source.write_text("rows")
    link.symlink_to(source)
    with pytest.raises(InputError, match="also an input"):
        write_text(source, "scores", inputs=[tmp_path / "absent", link])
    assert source.read_text() == "rows"


def test_a_folder_is_no_file_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(OSError, match=r"Cannot write \.: Is a directory"):
        write_text(".", "text")


@pytest.fixture(params=["disk", "memory", "file"])
def folder(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    places = {"disk": tmp_path / "run", "memory": f"memory://{uuid.uuid4().hex}", "file": f"file://{tmp_path}/run"}
    yield places[request.param]
    assert {path.name for path in tmp_path.iterdir()} <= {"run"}


def test_an_address_works_as_a_folder_does(folder):
    target = join(folder, "a", "b.txt")
    assert (files.exists(target), files.names_in(folder)) == (False, [])
    write_text(target, "first")
    write_text(target, "é")
    with pytest.raises(KeyboardInterrupt), atomic_path(target) as scratch:  # noqa: PT012
        scratch.write_text("half")
        raise KeyboardInterrupt
    with pytest.raises(InputError, match="also an input"):
        write_text(target, "scores", inputs=["absent", "memory://absent", target])
    with pytest.raises(IsADirectoryError):
        write_text(join(folder, "a"), "text")
    assert read_bytes(target) == "é".encode()
    assert (files.names_in(folder), files.names_in(join(folder, "a"))) == (["a"], ["b.txt"])


def test_an_unknown_kind_of_address_is_named():
    with pytest.raises(InputError, match="nowhere://run"):
        write_text("nowhere://run/a.txt", "text")


@pytest.mark.parametrize(
    ("content", "replaceable"), [(None, True), ("", True), ('{"ours": 1}', True), ("{}", False), ("a,b", False)]
)
def test_only_an_earlier_output_is_replaced_unasked(folder, content, replaceable):
    target = join(folder, "audit.json")
    if content is not None:
        write_text(target, content)

    def require(**options):
        require_replaceable(target, "an earlier audit", lambda file: "ours" in json.load(file), **options)

    require(overwrite=True)
    if replaceable:
        require()
    else:
        with pytest.raises(InputError, match=r"audit\.json exists and is not an earlier audit.*`overwrite`"):
            require()


def test_a_file_that_a_viewer_holds_gives_a_permission_error(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError("Access is denied")

    write_text(tmp_path / "metrics.csv", "earlier")
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(PermissionError, match=r"metrics\.csv: Access is denied.*close it"):
        write_text(tmp_path / "metrics.csv", "later")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_local_tables_load_no_heavy_library(tmp_path):
    script = """
import sys
import lightning_fair.tables.writing
from lightning_fair.files import write_text
from lightning_fair.tables import read_table
write_text(sys.argv[1], "a,b\\n1,2\\n", inputs=[sys.executable])
read_table(sys.argv[1], ["a"])
print(sorted({"fsspec", "joblib", "scipy", "sklearn", "torch"} & sys.modules.keys()))
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "a.csv"], capture_output=True, check=True)
    assert done.stdout.strip() == b"[]"
