"""Every `python` and `bash` block of the README and the docs runs, in order, in a folder of its page's own."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lightning_fair.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|bash|yaml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
#: A block that opens with a file name in a comment is saved under it, for later blocks to use.
FILE_NAME = re.compile(r"# (\w+\.(?:py|yaml))\n")


def run_commands(text):
    for line in text.replace("\\\n", " ").splitlines():
        if words := shlex.split(line, comments=True):
            if words[0] == "lightning-fair":
                # In this process, which spares each command the seconds that Lightning takes to load.
                assert main(words[1:]) == 0, line
            else:
                subprocess.run(line, shell=True, check=True)


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.stem)
def test_the_blocks_of_a_page_run(page, tmp_path, monkeypatch, request):
    blocks = BLOCK.findall(page.read_text())
    if any(re.search("adult|lsat", text, re.IGNORECASE) for _, text in blocks):
        request.getfixturevalue("real_data")
    for folder in ("configs", "callbacks", "datamodules"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for language, text in blocks:
        if named := FILE_NAME.match(text):
            Path(named[1]).write_text(text)
        elif language == "python":
            subprocess.run([sys.executable, "-c", text], check=True)
        elif language == "bash":
            run_commands(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        found = page.parent / target if target else page
        assert found.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", found.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
