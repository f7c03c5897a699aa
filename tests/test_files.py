import errno

import pytest

from lightning_fair import InputError
from lightning_fair.files import atomic_path, write_text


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
