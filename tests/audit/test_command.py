import subprocess
import sys

import pytest

from lightning_fair import InputError
from lightning_fair.audit import read_audit
from lightning_fair.cli.audit import main


@pytest.fixture
def arguments(decisions, tmp_path):
    decisions.assign(nobody="no", firm="one").to_csv(tmp_path / "rows.csv", index=False)
    return [str(tmp_path / "rows.csv"), "--label", "hired", "--prediction", "predicted"]


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("--sensitive sex", 0),
        ("--sensitive sex --max_gap 0.5", 0),
        ("--sensitive sex --max_gap 0.05", 1),
        ("--sensitive sex --max_gap 0", 1),
        ("--sensitive sex --max_gap sufficiency=0.1", 0),
        ("--sensitive sex --max_gap independence=0.05 --max_gap sufficiency=0.1", 1),
        ("--sensitive sex --max_gap independence=0.5 separation=0.5 0.1", 0),
        ("--sensitive firm --max_gap 0.5", 1),
        ("--sensitive sex --prediction nobody --max_gap independence=0.5", 1),
        ("--sensitive sex --prediction nobody", 0),
    ],
)
def test_exit_codes(arguments, flags, code):
    assert main([*arguments, *flags.split()]) == code


def test_flags_reach_the_record(arguments, tmp_path, capsys):
    flags = "--sensitive sex age --cuts age=30,60 --favourable no --flip role A=predicted B=nobody --out"
    main([*arguments, "--reference", "male & age < 30", *flags.split(), str(tmp_path / "out")])
    record = read_audit(tmp_path / "out" / "audit.json")
    assert (len(record["groups"]), record["reference"], record["favourable"]) == (6, "Male & age < 30", "no")
    assert record["flips"][0]["consistency"] == record["classes"]["no"]["predictions"] / 900
    assert str(tmp_path / "out") in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--max_gap 5%", "'5%' is no number"),
        ("--max_gap parity=0.1", "Unknown criterion"),
        ("age --cuts 30", "age=25,60"),
        ("--flip role predicted nobody", "Write a flip as"),
    ],
)
def test_bad_flags_name_the_cause(arguments, flags, message):
    with pytest.raises(InputError, match=message):
        main([*arguments, "--sensitive", "sex", *flags.split()])


def test_an_audit_imports_neither_torch_nor_lightning(arguments, tmp_path):
    program = (
        "import sys; from lightning_fair.cli.audit import main; main(sys.argv[1:]); "
        "print({'torch', 'torchmetrics', 'pytorch_lightning', 'matplotlib'} & sys.modules.keys())"
    )
    flags = ["--sensitive", "sex", "--score", "score", "--features", "age", "--out", str(tmp_path)]
    run = subprocess.run([sys.executable, "-c", program, *arguments, *flags], capture_output=True, text=True)
    assert run.stdout.splitlines()[-1:] == ["{'matplotlib'}"], run.stderr
