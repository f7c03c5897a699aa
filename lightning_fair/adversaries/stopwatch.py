"""Measuring the time spent inside `perturb`, whoever calls it."""

import time
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any

import torch


class Stopwatch:
    """Sums the time of the blocks that it is entered for.

    On a GPU the host runs ahead of the device, so the blocks are marked with events, and only `seconds` waits.
    On Apple's, reading an event's time can hang, so each mark waits for the device instead.
    """

    def __init__(self, device: torch.device) -> None:
        self._device, self._on_host = device, device.type in ("cpu", "mps")
        self._marks: list[Any] = []

    def mark(self) -> None:
        """Start if stopped, and stop if running."""
        if self._device.type == "mps":
            torch.mps.synchronize()
        if self._on_host:
            self._marks.append(time.perf_counter())
        else:
            self._marks.append(torch.Event(device=self._device, enable_timing=True))
            self._marks[-1].record()

    def __enter__(self) -> None:
        self.mark()

    def __exit__(self, *_: object) -> None:
        self.mark()

    @property
    def seconds(self) -> float:
        blocks = zip(self._marks[::2], self._marks[1::2], strict=False)
        if self._on_host or not self._marks:
            return sum(end - start for start, end in blocks)
        self._marks[-1].synchronize()
        return sum(start.elapsed_time(end) for start, end in blocks) / 1000


#: The stopwatch that `perturb` runs, if anyone is timing it.
listening: ContextVar[Stopwatch | None] = ContextVar("listening", default=None)


def timed() -> AbstractContextManager[None]:
    return listening.get() or nullcontext()
