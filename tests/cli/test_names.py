"""Names from the user's table, on their way through the parser, config files and the terminal."""

import builtins
import json
import warnings
from pathlib import Path

import numpy as np

from lightning_fair.cli import main
from tests.training.cases import BRIEF, command, last_checkpoint, people, refusal, settings, table_flags

SMALL = (*BRIEF, "--model.network=Affine")


def test_words_that_yaml_takes_for_booleans_and_null_match_the_table():
    flags = table_flags()
    married = np.random.default_rng(0).choice(["yes", "no"], 400)
    people().assign(married=married).replace({"Female": "None", "Male": "on"}).to_csv("people.csv", index=False)
    flags += ["--report.flips={married: [yes, no]}", "--model.region.between={married: [yes, no]}"]
    flags += ["--model.region.group_radius={None: 0.0, on: 50}", "--report.reference=None"]
    run = command(
        "test",
        "--ckpt_path",
        last_checkpoint(command("fit", *flags, *SMALL, "--report.save=false")),
        "--report.save=true",
    )
    record, logged = json.loads((run / "audit.json").read_text()), (run / "metrics.csv").read_text().splitlines()
    figures = dict(zip(*(line.split(",") for line in logged), strict=True))
    assert (record["reference"], record["flips"][0]["column"]) == ("None", "married")
    assert float(figures["test/robust_accuracy/on"]) < 0.1 < float(figures["test/robust_accuracy/None"])


def test_a_config_with_an_umlaut_loads_back_under_a_windows_locale(monkeypatch):
    flags = table_flags()
    people().rename(columns={"years": "Tätigkeit"}).to_csv("people.csv", index=False)
    first = command("fit", *flags, *SMALL, "--report.save=false", "--model.region.fixed=[Tätigkeit]")
    usual = builtins.open

    def open_on_windows(file, mode="r", *args, **options):
        return usual(file, mode, *args, **({} if "b" in mode or args else {"encoding": "cp1252"}) | options)

    monkeypatch.setattr(builtins, "open", open_on_windows)
    assert settings(command("fit", "--config", first / "config.yaml")) == settings(first)


def test_escape_codes_are_shown_as_text(capsys, monkeypatch):
    assert r"\x1b[2J" in refusal(capsys, "fit", *table_flags(), "--data.path=\x1b[2J.csv")
    monkeypatch.setattr("lightning_fair.cli.train.main", lambda _: warnings.warn("a\x1b[2J", stacklevel=1))
    main(["fit"])
    assert capsys.readouterr().err == "Warning: a\\x1b[2J\n"
    assert not list(Path().glob("lightning_logs/*"))
