import io
from contextlib import redirect_stdout

import pytest
from rich.cells import cell_len

from lightning_fair.audit import Tally, summarise
from lightning_fair.report import print_summary
from lightning_fair.schema import Grouping, Label


@pytest.fixture
def printed(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")

    def run(record):
        print_summary(record)
        text = capsys.readouterr().out
        assert max(map(cell_len, text.splitlines())) <= 80
        return text

    return run


def test_the_summary_holds_the_figures_of_a_run(audited, printed):
    record, _ = audited(limits={"equal_opportunity": 0.5})
    text, gap = printed(record), record["gaps"]["independence"]
    for expected in [
        "Limit met",
        f"Accuracy {record['accuracy']:.3f}",
        f"{record['groups']['Female']['rows']:,}",
        f"{gap['low']:.3f} to {gap['high']:.3f}",
        "Robust accuracy 0.713 (at radius 0.1, 0.706 proven)",
        "Compared with the base score",
        "corrected score is at least 0.42",
        "The group shows most in x2 and x1",
        "Next: Confirm it once",
        "Flip consistency 0.987",
        "0.25 s, 12% of it in the adversary, 40,000 rows/s",
        "(no group)",
        "runs/version_0",
    ]:
        assert expected in text


def test_names_are_neither_markup_nor_terminal_codes(audited, printed):
    text = printed(audited(("[red]x[/]", "\x1b[2J", ":smile:", "女" * 60), classes=("[/a]", "b", "c"))[0])
    assert all(name in text for name in ("[red]x[/]", ":smile:", "[/a]", r"\x1b[2J"))
    assert "\x1b" not in text


def test_many_groups_are_cut_to_those_that_matter(audited, printed):
    record, _ = audited([f"g{index}." for index in range(200)])
    text = printed(record)
    assert "and 188 more" in text
    assert record["gaps"]["independence"]["highest"] in text


def test_a_collapsed_model_and_its_small_groups_are_named(printed):
    tally = Tally(Label("hired", ("no", "yes")), Grouping(("team",), ("a", "b")))
    tally.add([0, 0, 0, 0], [0, 1, 0, 1], [0, 0, 1, 1])
    text = printed(summarise(tally))
    assert "Collapsed" in text
    assert "Too small to judge on false positive rate: team = a (needs about 58 more rows)" in text


def test_a_stream_that_lacks_a_letter_gets_its_code(audited):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding="ascii")) as stream:
        print_summary(audited(("Māori", "other"))[0])
    stream.seek(0)
    assert r"M\u0101ori" in stream.read()
