import json
import logging
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from lightning_fair import InputError
from lightning_fair.cli import main
from lightning_fair.study import read_results, run_study
from lightning_fair.study.analysis import Section, Setting, frontier, rate_changes, recommend
from lightning_fair.study.plan import Trial

STORED = Path(__file__).parent / "format_1"


def test_the_command_writes_results_and_a_report_whose_advice_runs(small, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    config = small({"model.adversary": ["TRS", "PGD"], "model.radius": [0.05, 2.0], "seed": [0, 1]}, time_epochs=True)
    config["base"]["trainer"]["max_epochs"] = 8
    Path("study.yaml").write_text(yaml.safe_dump(config))
    assert main(["study", "--config", "study.yaml", "--out", "out", "--jobs", "1"]) == 0

    results = pd.read_csv("out/results.csv")
    assert list(results.columns[:5]) == ["data", "adversary", "radius", "seed", "collapsed"]
    assert len(results) == 10
    assert results.groupby("radius")["collapsed"].any().to_dict() == {0: False, 0.05: False, 2: True}
    rates = results.filter(like="test/selection_rate/")
    np.testing.assert_allclose(rates.max(axis=1) - rates.min(axis=1), results["test/independence"])
    page = Path("out/report.html").read_text()
    for heading in [
        "Seconds per epoch",
        "PGD / TRS",
        "the frontier",
        "side by side",
        "against the baseline",
        "Seed 0.",
    ]:
        assert heading in page
    assert all(seconds > 0 for seconds in json.loads(Path("out/timings.json").read_text())["Unfair2D"].values())

    command = next(line for line in capsys.readouterr().out.splitlines() if "lightning-fair fit" in line)
    assert main(shlex.split(command)[1:]) == 0
    audit = json.loads(Path("lightning_logs/version_0/audit.json").read_text())
    assert audit["run"]["radius"] != 2
    same = results.query("seed == 0 and radius == @audit['run']['radius']").iloc[0]
    assert audit["accuracy"] == pytest.approx(same["val/accuracy"])


def test_a_failed_run_is_recorded_and_the_rest_go_on(small, tmp_path):
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(small({"model.radius": [0.1, -1.0, 1e39]})))
    assert main(["study", "--config", str(tmp_path / "study.yaml"), "--out", str(tmp_path / "out")]) == 1
    results = pd.read_csv(tmp_path / "out/results.csv").set_index("radius")
    assert results["status"].to_dict() == {0: "finished", 0.1: "finished", -1: "failed", 1e39: "failed"}
    assert "radius must be" in results["error"][-1]
    assert "2 runs failed" in (tmp_path / "out/report.html").read_text()


def test_another_config_or_a_changed_table_is_refused(table, tmp_path):
    config = {"base": {"data": table, "trainer": {"max_epochs": 1}}, "grid": {"seed": [0]}, "time_epochs": False}
    run_study(config, tmp_path / "out")
    before = (tmp_path / "out/results.csv").read_bytes()
    with pytest.raises(InputError, match="different config"):
        run_study(config | {"grid": {"seed": [0], "model.lr": [0.5]}}, tmp_path / "out")
    path = Path(table["init_args"]["path"])
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(InputError, match="table has changed"):
        run_study(config, tmp_path / "out")
    assert (tmp_path / "out/results.csv").read_bytes() == before


def test_someone_elses_results_are_not_overwritten(small, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match="not this study's"):
        run_study(small({"seed": [0]}), tmp_path)
    assert (tmp_path / "results.csv").read_text() == "mine"


def test_users_text_stays_text(table, tmp_path):
    path = Path(table["init_args"]["path"]).rename(tmp_path / "=cmd.csv")
    table["init_args"]["path"] = str(path)
    run_study(
        {"base": {"data": table, "trainer.max_epochs": 1}, "grid": {"seed": [0]}, "time_epochs": False},
        tmp_path / "out",
    )
    assert set(pd.read_csv(tmp_path / "out/results.csv")["data"]) == {"'=cmd"}
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert "<b>x</b>" not in page


def test_a_killed_study_resumes_without_redoing_or_losing_runs(small, tmp_path):
    config = small({"model.radius": [0.05, 0.1], "seed": list(range(5))}, {"constraint": "GapConstraint"})
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(config))
    out = tmp_path / "out"
    command = [sys.executable, "-m", "lightning_fair", "study", "-c", tmp_path / "study.yaml", "--out", out, "--jobs=2"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while not (out / "results.csv").exists():
            assert process.poll() is None
            time.sleep(0.01)
        time.sleep(np.random.default_rng(0).uniform(0, 0.2))
        process.kill()
    # Workers notice within half a second.
    time.sleep(1.5)
    finished = {path: path.stat().st_mtime_ns for path in out.glob("runs/*.json")}
    assert 0 < len(pd.read_csv(out / "results.csv")) <= len(finished) < 15

    resumed = run_study(config, out, jobs=1)
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
    pd.testing.assert_frame_equal(resumed, run_study(config, tmp_path / "whole", jobs=1))


def test_a_stored_study_still_opens():
    results, written = read_results(STORED), pd.read_csv(STORED / "results.csv")
    assert len(results) == 4
    figures = written.set_index("run").filter(like="/").astype(float)
    np.testing.assert_allclose(results.set_index("run").loc[figures.index, figures.columns].astype(float), figures)


def test_a_study_of_the_first_release_resumes_with_its_own_defaults(tmp_path):
    folder = shutil.copytree(STORED.with_name("format_1_with_config"), tmp_path / "out")
    written = read_results(folder)
    lost, *kept = sorted(folder.glob("runs/*.json"), key=lambda path: '"TRS"' not in path.read_text())
    lost.unlink()
    before = [path.read_bytes() for path in kept]
    run_study(folder / "study.yaml", folder)
    assert [path.read_bytes() for path in kept] == before
    figures = [name for name in written if "/" in name]
    np.testing.assert_allclose(read_results(folder)[figures].astype(float), written[figures].astype(float), atol=1e-6)
    assert "side by side" in (folder / "report.html").read_text()
    other = yaml.safe_load((folder / "study.yaml").read_text())
    other["base"]["model.lr"] = 0.3
    with pytest.raises(InputError, match="different config"):
        run_study(other, folder)


def test_every_run_is_attacked_at_one_radius(small, tmp_path):
    results = run_study(small({"radius": [0.02, 0.1, 0.3]}, trainer={"max_epochs": 8}), tmp_path)
    assert set(results["attack_radius"]) == {0.1}
    baseline = results.query("adversary == 'none'").iloc[0]
    assert baseline["test/robust_accuracy"] < baseline["test/accuracy"] - 0.05
    assert "robust accuracy is at radius 0.1." in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("balance", "aim"), [("classes", "Balanced accuracy"), ("cells", "Accuracy with cells balanced")]
)
def test_the_frontier_plots_what_training_aimed_at(table, tmp_path, balance, aim):
    table["init_args"] |= {"balance": balance, "weight": None}
    row = run_study(on_table(table, {"adversary": ["none"]}), tmp_path / "out").iloc[0]
    assert f"{aim} against the independence gap" in (tmp_path / "out/report.html").read_text()
    if balance == "cells":
        right = [*row.filter(like="test/true_positive_rate/"), *1 - row.filter(like="test/false_positive_rate/")]
        assert row["test/cell_balanced_accuracy"] == pytest.approx(np.mean(right))


def test_a_study_keeps_the_callers_log_level_and_hides_no_fault_of_stacking(small, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "pytorch_lightning")
    monkeypatch.setattr("lightning_fair.study.work.train_stack", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_study(small({"seed": [0]}), tmp_path, jobs=1)
    assert logging.getLogger("pytorch_lightning").level == logging.DEBUG


def test_sigterm_ends_a_study_which_then_resumes(small, tmp_path, monkeypatch):
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(small({"seed": [0]})))
    command = ["study", f"--config={tmp_path / 'study.yaml'}", f"--out={tmp_path / 'out'}"]
    with monkeypatch.context() as patch:
        patch.setattr("lightning_fair.RobustModule.on_train_batch_end", lambda *_: signal.raise_signal(signal.SIGTERM))
        with pytest.raises(SystemExit, match="143"):
            main(command)
    assert main(command) == 0


@pytest.mark.parametrize("verb", ["fit", "study"])
def test_ctrl_c_is_not_taken_for_a_failure(small, tmp_path, monkeypatch, verb):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lightning_fair.RobustModule.on_train_batch_end", interrupt)
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(small({"seed": [0]})))
    handler = signal.getsignal(signal.SIGINT)
    assert main([verb, *["--config=study.yaml", "--out=out"] * (verb == "study")]) == 130
    assert signal.getsignal(signal.SIGINT) == handler


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "study.json").write_text('{"format": 3}')
    with pytest.raises(InputError, match="format 3"):
        read_results(tmp_path)


def test_a_study_logs_each_run_and_its_report_to_wandb_once(small, tmp_path):
    config = small({"seed": [0]}, wandb={"project": "trial"})
    run_study(config, tmp_path)
    logs = [path.read_bytes() for path in tmp_path.glob("wandb/offline-run-*/*.wandb")]
    assert (len(logs), sum(b"test/independence" in log and b"seed_everything" in log for log in logs)) == (3, 2)
    assert list(tmp_path.glob("wandb/offline-run-*/files/media/html/*.html"))
    run_study(config, tmp_path)
    assert len(list(tmp_path.glob("wandb/offline-run-*"))) == 4


def setting(adversary, table=None, favourable=None, **figures):
    outcome = {
        "figures": figures,
        "classes": ["no", "yes"],
        "validation": {"table": table, "weighted": table, "limits": {}},
    }
    return Setting(adversary, 0.1, {}, [Trial({"report": {"favourable": favourable}}, {}, "")], [outcome])


@pytest.mark.parametrize(
    ("after", "favourable", "lost"),
    [((0.3, 0.4), None, ["B"]), ((0.4, 0.4), None, []), ((0.1, 0.6), None, []), ((0.5, 0.6), "no", ["A"])],
)
def test_a_gap_that_closes_only_by_a_loss_is_named(after, favourable, lost):
    names = ["test/selection_rate/A", "test/selection_rate/B"]
    baseline = setting("none", **dict(zip(names, (0.3, 0.6), strict=True)))
    (change,) = rate_changes(baseline, setting("TRS", None, favourable, **dict(zip(names, after, strict=True))), "test")
    assert change.levelled_down == lost


def test_the_recommendation_ignores_test_rows_and_never_takes_a_collapse():
    nobody = [[0, 0], [0, 0]]
    fair = setting("fair", [[[40, 10], [10, 40]], [[40, 10], [10, 40]], nobody], **{"test/accuracy": 0.1})
    sharp = setting("sharp", [[[45, 5], [0, 50]], [[50, 0], [5, 45]], nobody], **{"test/accuracy": 0.5})
    constant = setting("constant", [[[95, 0], [5, 0]], [[95, 0], [5, 0]], nobody], **{"test/accuracy": 1.0})
    section = Section("", [constant, sharp, fair], 0.1)
    assert recommend(section, {"independence": 0.05}).setting is fair
    assert recommend(section, {"independence": 0.2}).setting is sharp
    assert recommend(section, None).setting is sharp


def test_the_recommendation_takes_the_tightest_limit_on_each_criterion():
    settings = [setting(name, [[[40, 10], [10, 40]]] * 2 + [[[0, 0], [0, 0]]]) for name in "ab"]
    for one, limit in zip(settings, (0.02, 0.05), strict=True):
        one.outcomes[0]["validation"]["limits"] = {"independence": 0.1, "separation": limit}
    assert recommend(Section("", settings, 0.1), None).limits == {"independence": 0.1, "separation": 0.02}


def test_the_recommendation_takes_the_highest_ratio():
    sharp, fair = (
        setting("", [[[50 - wrong, wrong], [wrong, 50 - wrong]]] * 2 + [[[0, 0], [0, 0]]]) for wrong in (5, 10)
    )
    for one, limit, value in [(sharp, 0.6, 0.7), (fair, 0.8, 0.85)]:
        judged = {"limits": limit, "values": value, "kinds": "ratio"}
        one.outcomes[0]["validation"] |= {part: {"impact ratio": item} for part, item in judged.items()}
    best = recommend(Section("", [sharp, fair], 0.1), None)
    assert (best.setting, best.limits, best.failing_seeds) == (fair, {"impact ratio": 0.8}, 0)


def test_the_frontier_drops_a_point_that_is_only_as_accurate_as_a_fairer_one():
    points = [(0.3, 0.8), (0.1, 0.7), (0.2, 0.8), (0.1, 0.6), (0.4, 0.9), (0.5, 0.85)]
    assert frontier(points) == [(0.1, 0.7), (0.2, 0.8), (0.4, 0.9)]


@pytest.mark.parametrize(
    ("grid", "axes"),
    [
        ({"model.constraint": ["GapConstraint"], "limit": [0.05, 0.1]}, ["limit"]),
        ({"radius": [0.05, 0.1], "data.batch_size": [32, 64]}, ["radius", "batch size"]),
        ({"adversary": ["PGD"], "model.adversary.steps": [1, 100]}, ["steps"]),
        ({"model.weight_decay": [None, 0.1, 0.2]}, ["radius"]),
        ({"model.weight_decay": [0, "1e-3", 0.1]}, ["weight decay"]),
        ({"model.average_weights": [True, False]}, ["radius"]),
    ],
)
def test_curves_are_drawn_against_each_numeric_axis(small, tmp_path, grid, axes):
    run_study(small(grid), tmp_path, jobs=1)
    assert re.findall("accuracy and gaps against the (.*)</h2>", (tmp_path / "report.html").read_text()) == axes


def test_a_study_with_no_validation_rows_says_why_it_recommends_nothing(table, tmp_path, capsys):
    table["init_args"]["val_share"] = 0
    run_study(on_table(table, {"model.network": ["Affine"]}), tmp_path / "out")
    for text in (capsys.readouterr().out, (tmp_path / "out/report.html").read_text()):
        assert "there are no validation rows" in text


def on_table(data, grid):
    return {"base": {"data": data, "trainer.max_epochs": 1}, "grid": grid, "time_epochs": False}


def test_two_readings_of_one_table_are_two_data_sets(table, tmp_path):
    other = table | {"init_args": table["init_args"] | {"sensitive": "town"}}
    results = run_study(on_table(table, {"data": [table, other]}), tmp_path / "out")
    assert set(results["data"]) == {"loans(sensitive=group)", "loans(sensitive=town)"}
    assert len(list(tmp_path.glob("out/recommended_*.yaml"))) == 2


@pytest.mark.parametrize(("verbose", "stack"), [(True, True), (True, False), (False, True)])
def test_the_columns_are_listed_once_unless_the_study_is_quiet(table, tmp_path, capsys, verbose, stack):
    table["init_args"]["verbose"] = True
    run_study(on_table(table, {"seed": [0, 1]}), tmp_path / "out", jobs=1, stack=stack, verbose=verbose)
    assert capsys.readouterr().out.count("Columns:") == verbose


@pytest.mark.parametrize("axis", ["model", "config"])
def test_settings_that_share_a_baseline_are_each_compared_with_it(table, tmp_path, axis):
    models = [{"class_path": "RobustModule", "init_args": {"adversary": name}} for name in ("TRS", "PGD")]
    values = models if axis == "model" else [{"model": model} for model in models]
    run_study(on_table(table, {axis: values}), tmp_path / "out")
    assert (tmp_path / "out/report.html").read_text().count("<th>Selection rate</th>") == 2


def test_the_bars_of_three_classes_leave_no_class_out(table, tmp_path):
    table["init_args"]["label"] = "town"
    run_study(on_table(table, {"seed": [0]}), tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert "Suff." in page
    assert "y = 0" not in page
