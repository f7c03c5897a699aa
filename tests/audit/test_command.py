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
        ("--sensitive sex --favourable yes --min_ratio 0.8", 1),
        ("--sensitive sex --favourable yes --min_ratio 0.5 equal_opportunity=0.5", 0),
        ("--sensitive sex age --cuts age=50 --max_gap independence=0.1 --over age", 0),
        ("--sensitive sex age --cuts age=50 --max_gap independence=0.1 --over age sex", 1),
        ("--sensitive sex --max_gap independence=0.05 --within predicted --person false", 0),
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
        ("--max_gap 0.8", "four-fifths rule, set --min_ratio=0.8"),
        ("--min_ratio 0.8", "Name it with --favourable"),
        ("--min_ratio 80 --favourable yes", "between 0 and 1"),
        ("--max_gap 0.1 --over age", "sensitive columns are 'sex'"),
        ("--over sex", "Set one with"),
        ("--uncovered X", "the groups are 'Female', 'Male'"),
        ("--merge Other=A", "Write it as --merge="),
        ("--weight income", "is no row weight"),
        ("--person nobody_here", "nobody_here"),
        ("age --cuts 30", "age=25,60"),
        ("--flip role predicted nobody", "Write a flip as"),
    ],
)
def test_bad_flags_name_the_cause(arguments, flags, message):
    with pytest.raises(InputError, match=message):
        main([*arguments, "--sensitive", "sex", *flags.split()])


@pytest.mark.parametrize(
    ("flag", "groups", "unknown"),
    [
        ("--missing=[NA]", ["Female", "Male", "no"], 3),
        ("--merge={NA: [NA]}", ["Female", "Male", "NA", "no"], 0),
        ("--merge={Other: [NA, no]}", ["Female", "Male", "Other"], 0),
    ],
)
def test_the_options_that_a_stop_offers_settle_it(arguments, decisions, tmp_path, flag, groups, unknown):
    decisions.loc[:5, "sex"] = ["NA", "no"] * 3
    decisions.to_csv(arguments[0], index=False)
    with pytest.raises(InputError, match=r"--missing='\[NA\]'.*--merge='\{NA: \[NA\]\}'"):
        main([*arguments, "--sensitive", "sex"])
    main([*arguments, "--sensitive", "sex", flag, "--favourable", "yes", "--out", str(tmp_path)])
    record = read_audit(tmp_path / "audit.json")
    assert (list(record["groups"]), record["impact"][0]["unknown"]) == (groups, unknown)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("report.html", "<title>Fairness audit: my notes</title>"),
        ("report.html", "<title>Study of adult</title><footer>Made by lightning_fair</footer>"),
        ("audit.json", '{"format": 1, "accounts": []}'),
        ("audit.json", '{"format": 2, "verdict": {}, "gaps": {}, "run": {}}'),
        ("audit.json", "not JSON"),
    ],
)
def test_only_an_earlier_audit_is_replaced_unasked(arguments, tmp_path, name, content):
    (out := tmp_path / "out").mkdir()
    (out / name).write_text(content)
    command = [*arguments, "--sensitive", "sex", "--out", str(out)]
    with pytest.raises(InputError, match="overwrite"):
        main(command)
    assert {path.name: path.read_text() for path in out.iterdir()} == {name: content}
    main([*command, "--overwrite"])
    main([*command, "--favourable", "no"])
    assert read_audit(out / "audit.json")["favourable"] == "no"


def test_an_audit_imports_neither_torch_nor_lightning(arguments, tmp_path):
    program = (
        "import sys; from lightning_fair.cli.audit import main; main(sys.argv[1:]); "
        "print({'torch', 'torchmetrics', 'pytorch_lightning', 'matplotlib'} & sys.modules.keys())"
    )
    flags = ["--sensitive", "sex", "--score", "score", "--features", "age", "--out", str(tmp_path)]
    run = subprocess.run([sys.executable, "-c", program, *arguments, *flags], capture_output=True, text=True)
    assert run.stdout.splitlines()[-1:] == ["{'matplotlib'}"], run.stderr
