"""A classifier that goes whole into a checkpoint, and comes back whole from one or from a worker process."""

from collections.abc import Mapping
from typing import Any, Self

import torch

from lightning_fair import specs
from lightning_fair.namespace import pl
from lightning_fair.training import checkpoints
from lightning_fair.training.classifier import Classifier
from lightning_fair.training.layout import Layout, stored_arguments, tabular_data


class StorableClassifier(Classifier):
    def setup(self, stage: str) -> None:
        strategy = self.trainer.strategy
        if type(strategy.checkpoint_io) is pl.plugins.TorchCheckpointIO:
            strategy.checkpoint_io = checkpoints.SafeCheckpointIO()
        super().setup(stage)

    def teardown(self, stage: str) -> None:
        """A forked or spawned worker hands only `state_dict()` back, to a model that may have no network yet."""
        if stage == "fit" and isinstance(
            self.trainer.strategy.launcher, pl.strategies.launchers._MultiProcessingLauncher
        ):
            self.register_state_dict_post_hook(lambda _, state, *__: state.update({checkpoints.KEY: self._details()}))

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        if checkpoints.KEY in state_dict:
            state_dict = dict(state_dict)
            self._restore_details(state_dict.pop(checkpoints.KEY))
        return super().load_state_dict(state_dict, strict, assign)

    def _details(self) -> dict[str, Any]:
        return {
            "layout": self.layout.to_dict(),
            "thresholds": self.thresholds,
            "kept_epoch": self.kept_epoch,
            "history": self.history,
        }

    def _restore_details(self, stored: Mapping[str, Any]) -> None:
        self.adopt(Layout.from_dict(stored["layout"]))
        self._use_own_schema()
        self.thresholds, self.kept_epoch = stored["thresholds"], stored["kept_epoch"]
        self.history = stored["history"]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        config = dict(self.run_config)
        if (data := tabular_data(self._trainer)) and ("data" not in config or specs.is_stored(data.arguments)):
            config["data"] = {"class_path": specs.class_path(type(data)), "init_args": stored_arguments(data)}
        # A subclass may have saved objects as hyperparameters, which would not load with `weights_only`.
        for key in (self.CHECKPOINT_HYPER_PARAMS_KEY, "datamodule_hyper_parameters"):
            if key in checkpoint:
                checkpoint[key] = specs.describe(checkpoint[key])
        checkpoint[checkpoints.KEY] = {"format": checkpoints.FORMAT, "config": config, **self._details()}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._restore_details(checkpoints.own_part(checkpoint))
        checkpoints.require_fitting_weights(self, checkpoint["state_dict"])

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: Any,
        map_location: Any = None,
        strict: bool = True,
        weights_only: bool = True,
        **arguments: Any,
    ) -> Self:
        """Load the model that a run kept, in eval mode. Keyword arguments replace the stored ones.

        Only plain data is ever read, whatever `weights_only` says. The model is on the CPU unless `map_location`
        names a device.
        """
        checkpoint = checkpoints.read_checkpoint(checkpoint_path)
        stored = checkpoint[checkpoints.KEY]["config"]["model"]
        # A subclass is taken at its word, since one defined in a script has no path to import.
        is_base = cls.__module__.startswith("lightning_fair.")
        kind = specs.import_class(stored["class_path"], cls) if is_base else cls
        model = kind(**checkpoints.model_arguments(stored["init_args"], arguments))
        model.strict_loading = strict
        model.on_load_checkpoint(checkpoint)
        if any(values.dtype == torch.float64 for values in checkpoint["state_dict"].values()):
            model.double()
        model.load_state_dict(checkpoint["state_dict"], strict=strict)
        return model.to(map_location or "cpu").eval()
