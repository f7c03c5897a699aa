import gc
import json
import tempfile

import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_lightning import LightningModule, Trainer

from lightning_fair.datamodules import Unfair2DDataModule, rows
from lightning_fair.datamodules.loaders import default_batch_size
from lightning_fair.errors import InputError

QUIET = {
    "accelerator": "cpu",
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "num_sanity_val_steps": 0,
}


class Recorder(LightningModule):
    """Notes the row numbers that each step sees."""

    def __init__(self, folder=None):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))
        self.folder, self.seen = folder, {}

    def training_step(self, batch):
        self.seen.setdefault(f"epoch {self.current_epoch}", []).append(batch[0][:, 0].long().tolist())
        return self.weight**2

    def validation_step(self, batch):
        self.seen.setdefault("val", []).extend(batch[0][:, 0].long().tolist())

    def on_train_end(self):
        if self.folder:
            (self.folder / f"{self.global_rank}.json").write_text(json.dumps(self.seen))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def test_a_plain_loop_reshuffles_and_keeps_the_last_batch(table, numbered, rows_of):
    data = numbered(table, batch_size=256)
    loader = data.train_dataloader()
    first, second = rows_of(loader), rows_of(loader)
    assert first != second
    assert sorted(first) == sorted(second) == rows_of(data.evaluation_loader("train"))
    assert [len(batch[0]) for batch in loader] == [256, 256, 88]
    assert len(loader) == 3
    loader.sampler.set_epoch(1)
    assert rows_of(loader) == second


@pytest.mark.parametrize("workers", [0, 1])
def test_a_resumed_fit_sees_the_same_order(table, numbered, tmp_path, workers):
    def fit(epochs, checkpoint=None, workers=0):
        module, trainer = Recorder(), Trainer(max_epochs=epochs, limit_val_batches=0, **QUIET)
        trainer.fit(module, numbered(table, batch_size=256, num_workers=workers), ckpt_path=checkpoint)
        return module.seen, trainer

    whole, _ = fit(3)
    fit(1)[1].save_checkpoint(tmp_path / "first.ckpt")
    resumed, _ = fit(3, tmp_path / "first.ckpt", workers)
    assert resumed == {name: whole[name] for name in ("epoch 1", "epoch 2")}
    assert whole["epoch 0"] != whole["epoch 1"]


def test_two_processes_share_the_rows(people, table, numbered, rows_of, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    # 801 rows in batches of 100 would give one process five steps and the other four.
    data = numbered(table, val_path=people[:3], test_share=0.199, batch_size=100)
    train = rows_of(data.evaluation_loader("train"))
    Trainer(max_epochs=1, devices=2, strategy="ddp_fork", **QUIET).fit(Recorder(tmp_path), data)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    assert len(first["epoch 0"]) == len(second["epoch 0"]) == 5
    ours, theirs = (set(np.concatenate(seen["epoch 0"])) for seen in (first, second))
    assert sorted([*ours, *theirs]) == train
    assert sorted(first["val"] + second["val"]) == [0, 1, 2]
    assert rows_of(data.val_dataloader()) == [0, 1, 2]


def test_a_sorted_stream_is_mixed_through_a_bounded_cache(as_folder, numbered):
    size = 5 * rows.BLOCK_ROWS * rows.WINDOW_BLOCKS
    number = np.arange(size)
    frame = pd.DataFrame({"row": number, "sex": number % 2, "hired": number >= 0.9 * size})
    loader = numbered(as_folder(frame, files=1), val_share=0, test_share=0, batch_size=4096).train_dataloader()
    batches = list(loader)
    assert len(batches) == len(loader)
    np.testing.assert_array_equal(np.sort(torch.cat([x[:, 0] for x, _, _ in batches])), number)
    assert all(0.05 < y.float().mean() < 0.15 for _, y, _ in batches)
    assert loader.dataset.store._cache.size < size


def test_scratch_files_have_no_name_for_a_kill_to_leave(people, as_folder, numbered, rows_of, tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    loader = numbered(as_folder(people)).val_dataloader()
    gc.collect()
    assert len(rows_of(loader)) == 200
    assert not list(scratch.iterdir())


def test_a_streamed_error_names_the_file_and_its_row(people, as_folder, numbered):
    people.loc[502, "income"] = np.inf
    folder = as_folder(people, files=2)
    with pytest.raises(InputError, match=r"'income' of part-1.parquet, data row 3: 'inf'"):
        numbered(people[:500], val_path=folder, features=["income"]).setup()
    with pytest.raises(InputError, match="'income' of all the files together, data row 503: 'inf'"):
        numbered(folder, val_share=0, test_share=0, features=["income"]).setup()


def test_a_test_file_inside_the_training_folder_is_refused(people, as_folder, numbered):
    folder = as_folder(people)
    with pytest.raises(InputError, match="would be trained on"):
        numbered(folder, test_path=folder / "part-0.parquet").setup()


def test_default_batch_sizes():
    assert [default_batch_size(rows) for rows in (10, 800, 3200, 13_000, 10**7)] == [16, 16, 64, 256, 512]


def test_a_collate_function_of_ones_own_is_used():
    data = Unfair2DDataModule()
    data.setup()
    loader = data.train_dataloader()
    loader.collate_fn = len
    assert next(iter(loader)) == 3
