import json
import pathlib
import struct
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning import Callback
from torch import nn

from lightning_fair import InputError, RobustModule
from lightning_fair.adversaries import PGD
from lightning_fair.adversaries.regions import Region
from lightning_fair.constraints import GapConstraint
from lightning_fair.model.checkpoints import FORMAT, KEY
from lightning_fair.networks import MLP, EmbeddedMLP
from lightning_fair.prediction import predict
from tests.training import cases
from tests.training.cases import Wide, loader, people, rows, saved, small_network, table, trainer, weights

FIXTURES = cases.ROOT / "tests" / "fixtures"
FRESH_PROCESS = """
import os, sys, torch
from lightning_fair import RobustModule
from lightning_fair.cli import main

os.mkdir("elsewhere")
os.chdir("elsewhere")
for path in sys.argv[1:]:
    torch.load(path, weights_only=True)
    torch.save(RobustModule.load_from_checkpoint(path).state_dict(), path + ".weights")
    # One epoch may well miss its limit, which is exit code 1.
    assert main(["test", "--ckpt_path", path]) in (0, 1)
"""


class Trap:
    def __reduce__(self):
        return pathlib.Path.touch, (Path("sprung").absolute(),)


class NotAPart:
    def __init__(self, **_):
        Path("sprung").touch()


def edited(path, edit):
    checkpoint = torch.load(path, weights_only=True)
    edit(checkpoint)
    torch.save(checkpoint, path)
    return path


def test_checkpoints_from_python_and_the_command_line_open_in_a_fresh_process():
    flags = [*cases.table_flags(), "--seed_everything=7", "--model.network=MLP", "--model.network.hidden=[4]"]
    run = cases.command("fit", *flags, *cases.BRIEF, "--model.constraint=GapConstraint", "--optimizer=AdamW")
    models = [RobustModule.load_from_checkpoint(cases.last_checkpoint(run))]
    models += [
        RobustModule(MLP((np.int64(4),)), PGD(steps=2), np.float32(0.25), Region(learn_sensitive=True)),
        Wide(width=3, constraint=[GapConstraint(limit=0.2)], optimizer=partial(torch.optim.SGD, lr=0.1)),
    ]
    paths = [cases.last_checkpoint(run)]
    for index, model in enumerate(models[1:]):
        paths.append(Path(saved(model, table(Path("people.csv"), seed=7), path=f"{index}.ckpt")).absolute())

    cases.python("-c", FRESH_PROCESS, *paths)

    for index, (model, path) in enumerate(zip(models, paths, strict=True)):
        torch.testing.assert_close(torch.load(f"{path}.weights"), model.state_dict(), rtol=0, atol=0)
        (figures,) = trainer().test(model, table("people.csv", seed=7), verbose=False)
        record = json.loads(Path(f"elsewhere/lightning_logs/version_{index}/audit.json").read_text())
        assert record["accuracy"] == pytest.approx(figures["test/accuracy"])
        assert record["gaps"]["independence"]["value"] == pytest.approx(figures["test/independence"])


def test_a_stored_format_1_checkpoint_gives_its_stored_predictions():
    expected = pd.read_csv(FIXTURES / "format_1_predictions.csv")
    scored = predict(FIXTURES / "format_1.ckpt", expected.drop(columns=["score", "prediction"]))
    assert scored["score"].tolist() == pytest.approx(expected["score"].tolist(), abs=1e-5)
    assert scored["prediction"].tolist() == expected["prediction"].tolist()


def test_a_stored_format_1_checkpoint_resumes():
    model = RobustModule.load_from_checkpoint(FIXTURES / "format_1.ckpt")
    done = len(model.history)
    trainer(done + 1).fit(model, table(), ckpt_path=FIXTURES / "format_1.ckpt")
    assert [epoch["epoch"] for epoch in model.history] == list(range(done + 1))


def test_keyword_arguments_beat_stored_ones():
    path = saved(Wide(width=3, power=1.5, radius=0.3, adversary=PGD(steps=2)), loader(rows()))
    model = Wide.load_from_checkpoint(path, radius=0.05)
    assert (model.width, model.power, model.radius, model.adversary) == (3, 1.5, 0.05, PGD(steps=2))


def test_a_ready_made_network_is_asked_for_again():
    model = RobustModule(small_network())
    path = saved(model, loader(rows()))
    with pytest.raises(InputError, match="Pass `network` again"):
        RobustModule.load_from_checkpoint(path)
    with pytest.raises(InputError, match="do not fit"):
        RobustModule.load_from_checkpoint(path, network=nn.Linear(3, 1))
    assert torch.equal(weights(RobustModule.load_from_checkpoint(path, network=small_network())), weights(model))


def test_a_dataframe_is_asked_for_again(capsys):
    path = saved(RobustModule(), table())
    assert "--data.path" in cases.refusal(capsys, "test", "--ckpt_path", path)
    people().to_csv("people.csv", index=False)
    run = cases.command("test", "--ckpt_path", path, "--data.path=people.csv")
    assert json.loads((run / "audit.json").read_text())["rows"] == 80


def test_a_function_that_made_the_optimizer_is_needed_only_to_train():
    path = saved(RobustModule(optimizer=lambda parameters: torch.optim.SGD(parameters, 0.1)), loader(rows()))
    model = RobustModule.load_from_checkpoint(path)
    with pytest.raises(InputError, match="Pass `optimizer` again"):
        trainer().fit(model, loader(rows()))


def test_a_loaded_model_trains_with_its_dropout_on():
    class Modes(Callback):
        def on_train_batch_start(self, trainer, model, *_):
            self.training = all(module.training for module in model.modules())

    model, modes = RobustModule.load_from_checkpoint(saved(RobustModule(EmbeddedMLP([4], 0.5)), table())), Modes()
    assert not model.training
    trainer(1, callbacks=[modes]).fit(model, table())
    assert modes.training


def test_a_checkpoint_holds_no_rows():
    sizes = []
    for count in (4000, 12000):
        frame = people(count).assign(name=[f"person-{index}" for index in range(count)])
        model = RobustModule(constraint=GapConstraint(), region=Region(learn_sensitive=True))
        content = Path(saved(model, table(frame, batch_size=count // 4))).read_bytes()
        assert b"person-" not in content
        sizes.append(len(content))
    assert sizes[1] < sizes[0] + 500


def test_a_changed_table_is_refused(capsys):
    run = cases.command("fit", *cases.table_flags(), *cases.BRIEF)
    people().iloc[::-1].to_csv("people.csv", index=False)
    assert "table has changed" in cases.refusal(capsys, "test", "--ckpt_path", cases.last_checkpoint(run))


def flip_a_weight(path):
    content = path.read_bytes()
    stored = struct.pack("<3f", *next(iter(torch.load(path)["state_dict"].values())).flatten())
    path.write_bytes(content.replace(stored, bytes([stored[0] ^ 1]) + stored[1:]))


DAMAGE = {
    "missing": (Path.unlink, "no checkpoint file"),
    "empty": (lambda path: path.write_bytes(b""), "corrupt"),
    "text": (lambda path: path.write_text("a,b\n1,2\n"), "corrupt"),
    "truncated": (lambda path: path.write_bytes(path.read_bytes()[:2000]), "corrupt"),
    "one bit": (flip_a_weight, "corrupt"),
    "foreign": (lambda path: torch.save({"state_dict": {}}, path), "not written by"),
    "tensor": (lambda path: torch.save(torch.ones(1), path), "not written by"),
    "incomplete": (partial(edited, edit=lambda stored: stored[KEY].pop("model")), "lacks 'model'"),
    "newer": (partial(edited, edit=lambda stored: stored[KEY].update(format=FORMAT + 1)), "newer"),
    "pickled object": (partial(edited, edit=lambda stored: stored.update(extra=Trap())), "never loaded"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_bad_file_is_named_on_every_route(name, capsys):
    path, (damage, cause) = Path(saved(RobustModule(), loader(rows(40)), max_epochs=1)), DAMAGE[name]
    damage(path)
    with pytest.raises(InputError, match=cause):
        RobustModule.load_from_checkpoint(path, weights_only=False)
    with pytest.raises(InputError, match=cause):
        trainer().test(RobustModule(), loader(rows()), ckpt_path=path, weights_only=False)
    assert cause in cases.refusal(capsys, "test", "--ckpt_path", path)
    assert not Path("sprung").exists()


@pytest.mark.parametrize("key", ["model", "network", "adversary", "optimizer", "constraint", "data", "callbacks"])
def test_a_class_of_the_wrong_kind_is_not_built(key, capsys):
    stranger = {"class_path": f"{__name__}.NotAPart", "init_args": {}}

    def plant(checkpoint):
        config = checkpoint[KEY]["config"]
        if key == "callbacks":
            config["trainer"] = {key: [stranger]}
        else:
            (config if key in config else config["model"]["init_args"])[key] = stranger

    people().to_csv("people.csv", index=False)
    path = edited(saved(RobustModule(), table("people.csv"), max_epochs=1), plant)
    assert "not a subclass" in cases.refusal(capsys, "fit", "--ckpt_path", path)
    if key not in ("data", "callbacks"):
        with pytest.raises(InputError, match="not a subclass"):
            RobustModule.load_from_checkpoint(path)
    assert not Path("sprung").exists()
