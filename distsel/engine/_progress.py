"""What a fit tells its user after each round."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Progress:
    """How far a fit has come. `total` may be an estimate, and may change from round to round.

    `rounds` is their count as the user knows it, such as `n_iter_`, where that is not `done`.
    """

    done: float
    total: float
    measure: str = ""
    value: float = float("nan")
    n_features: int | None = None
    rounds: int | None = None

    def describe(self) -> str:
        parts = [] if self.n_features is None else [f"{self.n_features} features"]
        return ", ".join(filter(None, [*parts, self.describe_measure()]))

    def describe_measure(self) -> str:
        return "" if math.isnan(self.value) else f"{self.measure} {self.value:.4g}"


class ProgressBar:
    """A bar on standard error. Where that is not a terminal, only its last state is printed."""

    def __init__(self, name: str) -> None:
        from rich import console, progress

        self._bar: Any = progress.Progress(
            progress.TextColumn(name),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}"),
            console=console.Console(stderr=True),
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("", total=None)
        self._bar.start()

    def show(self, progress: Progress) -> None:
        self._bar.update(
            self._task,
            completed=progress.done,
            total=progress.total,
            description=progress.describe(),
        )

    def close(self) -> None:
        self._bar.stop()
