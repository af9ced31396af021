"""Callbacks for Lightning. Importing this module imports Lightning."""

import importlib
from typing import Any

from tessera import config
from tessera._context import current_context, device_name

_Callback: Any = importlib.import_module("lightning.pytorch").Callback


class SliceStatsMonitor(_Callback):  # type: ignore[misc]
    """Logs a slice's stats after training batches, as DeviceStatsMonitor does for a card."""

    def __init__(self, device: Any) -> None:
        self._name = device_name(device)
        self._context = current_context()

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if stage == "fit" and not trainer.loggers:
            raise ValueError("SliceStatsMonitor has nowhere to log. Give the Trainer a logger.")

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        if trainer.global_step % trainer.log_every_n_steps != 0:
            return
        with self._context:
            stats = config.get_device_stats(self._name)
        metrics = {f"SliceStatsMonitor.{self._name}/{key}": value for key, value in stats.items()}
        for logger in trainer.loggers:
            logger.log_metrics(metrics, step=trainer.global_step)
