import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from lightning_fair import InputError
from lightning_fair.audit import read_audit
from lightning_fair.report import draw_boundary, write_report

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


def test_a_stored_audit_of_format_1_renders(tmp_path):
    record = read_audit(Path(__file__).parents[1] / "audit" / "audit_format_1.json")
    assert record["verdict"]["text"] in written(tmp_path, record).texts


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
    assert "<title>true,7,true</title>" in shown


def test_the_page_says_which_rate_a_ratio_is_of(audited, tmp_path):
    assert any("the smallest of their ratios" in text for text in written(tmp_path, *audited()).texts)
