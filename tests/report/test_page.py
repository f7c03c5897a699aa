import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from lightning_fair import InputError
from lightning_fair.audit import Tally, read_audit, summarise
from lightning_fair.files import read_bytes
from lightning_fair.metrics import Limit
from lightning_fair.report import draw_boundary, write_report
from lightning_fair.schema import Grouping, Label

AWKWARD = ("<b>x</b>", "=1+1", "_hidden", r"$\bad$", "女性", 'a id="b', "</svg><script>")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if data.strip() and self.lasttag != "style":
            self.texts.append(data.strip())

    def values(self, *names):
        return [attrs[name] for _, attrs in self.tags for name in names if name in attrs]


def written(folder, record, boundary=None):
    write_report(record, folder, boundary)
    return Page((folder / "report.html").read_text(encoding="utf-8"))


def test_the_page_opens_with_the_verdict_and_stands_alone(audited, tmp_path):
    record, boundary = audited(limits={"independence": 0.05})
    page = written(tmp_path, record, boundary)
    order = [
        *(
            "Limit not met",
            record["verdict"]["text"],
            "What to do next",
            "What the limit cost",
            "Group rates",
            "Gaps",
            "Flip consistency",
            "ROC curves",
        ),
        *("Calibration", "Accuracy under attack", "Loss", "Epoch time", "Decision boundary"),
    ]
    positions = [page.texts.index(text) for text in order]
    assert positions == sorted(positions)
    ids = page.values("id")
    assert len(ids) == len(set(ids))
    targets = page.values("href", "xlink:href", "src", "clip-path")
    assert {re.sub(r"^(url\()?#|\)$", "", target) for target in targets} <= set(ids)
    stored = read_audit(tmp_path / "audit.json")
    assert stored["gaps"] == record["gaps"]
    assert stored["history"][0]["val/separation"] is None


@pytest.mark.filterwarnings("error")
def test_awkward_names_stay_plain_text(audited, tmp_path):
    page = written(tmp_path, *audited(AWKWARD, classes=AWKWARD[:3], columns=AWKWARD[-2:]))
    assert set(AWKWARD) <= set(page.texts)
    assert "script" not in [tag for tag, _ in page.tags]
    assert "x" not in page.texts


def test_the_boundary_draws_on_any_axes_with_every_name(audited):
    _, boundary = audited(AWKWARD[:4], columns=(r"$\bad$", "b"))
    axes = Figure().subplots()
    draw_boundary(boundary, axes)
    axes.figure.draw_without_rendering()
    assert set(AWKWARD[:4]) <= {text.get_text() for text in axes.get_legend().get_texts()}


@pytest.mark.parametrize("count", [1, 200])
def test_every_group_is_on_the_page(audited, tmp_path, count):
    names = [f"group {index}" for index in range(count)]
    assert {*names, "(no group)"} <= set(written(tmp_path, *audited(names, rows=800)).texts)


def test_many_groups_and_classes_give_a_small_page_with_those_that_matter(tmp_path):
    rng, names = np.random.default_rng(0), [f"group {index}" for index in range(1000)]
    labels, groups = rng.integers(30, size=60_000), rng.integers(1000, size=60_000)
    tally = Tally(Label("grade", tuple(f"class {index}" for index in range(30))), Grouping(("team",), tuple(names)))
    tally.add(np.where(groups == 777, 29, labels), labels, groups)
    page = written(tmp_path, summarise(tally))
    assert all((tmp_path / name).stat().st_size < 5e6 for name in ("report.html", "audit.json"))
    assert page.texts.count("group 777") > 10
    assert {"Class class 29 against the rest", *names} <= set(page.texts)


def test_the_page_shows_all_that_a_run_adds(audited, tmp_path):
    record, _ = audited(limits=[Limit("independence", ratio=0.8)], favourable="yes", chosen=True)
    text = " ".join(" ".join(written(tmp_path, record).texts).split())
    for expected in [
        "File data/loans.csv",
        "Inputs x1, x2 Decision rule Select a row if its corrected score is at least 0.42. Seed 0",
        f"Date {record['date']} Version lightning_fair {record['version']}",
        f"AUC {record['auc']:.3f}",
        f"Compared with the base score, accuracy is {record['accuracy']:.3f} against 0.812",
        "cost is 0.516 against 0.488 (+0.028)",
        f"Predicted yes: Male 0.333 {record['groups']['Male']['selection_rate']:.3f}",
        "0.05 (shipped) independence gap 0.784 0.774 to 0.794",
        "The group shows most in x2 and x1. The correction for the limit changes 6.2% of decisions.",
        "Female 0.847",
        "x1 72.5% x2 27.5%",
        "between 0.706 , which is proven, and 0.713",
        "0.694 0.700",
        "0.981 proven",
        "More rows would help most for Male, where 10.0%",
        "Other cut-offs",
        "fitted on these rows",
    ]:
        assert expected in text


def test_the_first_screen_gives_one_interval_for_the_impact_ratio(audited, tmp_path):
    record, _ = audited(limits=[Limit("independence", ratio=0.8)], favourable="yes", chosen=True)
    limit = record["verdict"]["limits"][0]
    limit["low"] = 0.123
    text = " ".join(" ".join(written(tmp_path, record).texts).split())
    assert f"Impact ratio {limit['value']:.3f} 0.123 to" in text


def test_thresholds_per_group_are_said_to_read_the_group(audited, tmp_path):
    record, _ = audited()
    record["run"]["thresholds"] = "per_group"
    record["reliance"] |= {"group_auc": {}, "columns": []}
    text = " ".join(written(tmp_path, record).texts)
    assert "It reads each person's group" in text
    assert "An AUC of 0.5" not in text


def test_a_run_may_lack_any_of_its_parts(audited, tmp_path):
    record, _ = audited()
    record["robustness"] |= {"certified_accuracy": None, "certified_groups": None, "uncertified_reason": "it has a GRU"}
    for point in record["frontier"]:
        point |= {"cost": None, "value": None, "low": None, "high": None}
    texts = written(tmp_path, record | dict.fromkeys(["free", "reliance", "importance", "uncertainty"])).texts
    assert all(any(words in text for text in texts) for words in ("Nothing is proven: it has a GRU.", "with no limit"))
    assert "What the limit cost" not in written(tmp_path, record | {"free": None, "frontier": []}).texts


@pytest.mark.parametrize("favourable", [None, "no"])
def test_only_a_named_favourable_class_is_spoken_of(audited, tmp_path, favourable):
    record, _ = audited(("1", "2"), limits={"independence": 0.01}, favourable=favourable)
    text = " ".join(written(tmp_path, record).texts)
    assert [words in text for words in ("denial", "favourable outcome", "Impact ratio")] == [bool(favourable)] * 3
    # Group 1 is predicted yes more often, so it is the one that loses if yes is bad.
    assert record["groups"]["1"]["selection_rate"] > record["groups"]["2"]["selection_rate"]
    assert re.search(r"(predicted for|goes to) [\d.]+% of sex = (\d)", text)[2] == ("1" if favourable else "2")


def test_a_stored_audit_of_format_1_renders(tmp_path):
    path = Path(__file__).parents[1] / "audit" / "audit_format_1.json"
    for record in (read_audit(path), json.loads(path.read_text())):
        assert record["verdict"]["text"] in written(tmp_path, record).texts


def test_a_report_goes_to_an_fsspec_address(audited):
    record, _ = audited()
    write_report(record, "memory://audits/first")
    assert read_audit("memory://audits/first/audit.json")["gaps"] == record["gaps"]
    assert b"Fairness audit" in read_bytes("memory://audits/first/report.html")


@pytest.mark.parametrize("name", ["audit.json", "report.html"])
def test_nothing_is_written_if_an_input_would_be_lost(audited, tmp_path, name):
    (tmp_path / name).write_text("precious")
    with pytest.raises(InputError, match="also an input"):
        write_report(audited()[0], tmp_path, inputs=iter([tmp_path / name]))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "precious"}


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_chromium_lays_the_page_out_on_a_phone(audited, tmp_path):
    write_report(audited(AWKWARD)[0], tmp_path)
    # The report forbids scripts, so a page around it does the measuring.
    (tmp_path / "probe.html").write_text(
        """<iframe src="report.html" width="380" onload="
        const page = this.contentDocument, charts = [...page.querySelectorAll('svg')];
        document.title = [
          page.documentElement.scrollWidth <= 380,
          charts.filter(chart => chart.getBoundingClientRect().height > 100).length,
          page.body.innerText.includes('<b>x</b>')].join()"></iframe>"""
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    flags += "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    profile = f"--user-data-dir={tmp_path / 'profile'}"
    command = ["chromium", *flags.split(), *as_root, profile, (tmp_path / "probe.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=90, check=True).stdout
    assert "<title>true,8,true</title>" in shown


def test_the_page_says_which_rate_a_ratio_is_of(audited, tmp_path):
    assert any("the smallest of their ratios" in text for text in written(tmp_path, *audited()).texts)
