"""The built wheel, used from outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("build") / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "lightning_logs"))
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation", "."]
    subprocess.run(command, cwd=source, check=True)
    return next(source.glob("*.whl"))


def test_the_wheel_holds_one_typed_package_and_all_its_files(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"lightning_fair"}
    files = (path for path in (ROOT / "lightning_fair").rglob("*") if path.is_file() and path.suffix != ".pyc")
    assert {path.relative_to(ROOT).as_posix() for path in files} <= names
    assert "lightning_fair/py.typed" in names


def test_fit_audit_and_study_run_from_the_wheel(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    (tmp_path / "rows.csv").write_text("paid,decision,sex\n1,1,F\n0,0,F\n1,0,M\n0,1,M\n")
    (tmp_path / "study.yaml").write_text("base: {trainer.max_epochs: 1}\ngrid: {seed: [0]}\ntime_epochs: false\n")
    script = """
import lightning_fair
from lightning_fair.cli import main
assert "site" in lightning_fair.__path__[0].split("/")
assert main("fit --trainer.max_epochs=1".split()) == 0
assert main("audit rows.csv --label paid --prediction decision --sensitive sex --out audit".split()) == 0
assert main("study --config study.yaml --out study".split()) == 0
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    for folder in ("lightning_logs/version_0", "audit", "study"):
        assert "</html>" in (tmp_path / folder / "report.html").read_text()
