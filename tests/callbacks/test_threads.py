import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import LambdaCallback

from lightning_fair import RobustModule
from lightning_fair.callbacks.threads import OneThreadIfSmall
from lightning_fair.datamodules import Unfair2DDataModule
from lightning_fair.networks import MLP


@pytest.mark.parametrize(("width", "chosen", "expected"), [(8, False, 1), (8, True, 2), (512, False, 2)])
def test_only_small_models_lose_their_threads_and_only_while_they_train(monkeypatch, width, chosen, expected):
    if not chosen:
        monkeypatch.delenv("OMP_NUM_THREADS")
    seen, before = [], torch.get_num_threads()
    watch = LambdaCallback(on_train_batch_end=lambda *_: seen.append(torch.get_num_threads()))
    trainer = Trainer(fast_dev_run=True, callbacks=[OneThreadIfSmall(), watch], enable_progress_bar=False)
    torch.set_num_threads(2)
    try:
        trainer.fit(RobustModule(MLP([width, width]), adversary=None), Unfair2DDataModule(batch_size=100))
        assert (seen, torch.get_num_threads()) == ([expected], 2)
        assert bool(trainer.optimizers[0].param_groups[0]["fused"]) == (expected == 1)
    finally:
        torch.set_num_threads(before)
