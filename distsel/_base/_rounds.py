"""The loop that every iterative fit runs: progress after each round, and checkpoints."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, Protocol, TypeVar

from sklearn.utils import check_random_state

from distsel._base._checkpoint import Checkpoint
from distsel._base._training import Training
from distsel.engine import Job, Progress


class RoundState(Protocol):
    """A dataclass with all that a solver needs in order to go on.

    Its fields are plain data, as `write_archive` defines it, so that it is stored without pickle.
    """

    def progress(self) -> Progress: ...


_State = TypeVar("_State", bound=RoundState)


def draw_seed(random_state: Any) -> int:
    """One number from which all of a fit's random choices follow."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def run_rounds(
    estimator: Any,
    job: Job,
    training: Training,
    solve: Callable[[_State | None], Iterator[_State]],
    state_type: type[_State],
    splits: Any = None,
    from_format_1: Callable[[Any], _State] | None = None,
) -> _State:
    """Run a solver to its end, and return its last state.

    `solve(start)` yields a state per round. `start` is None, or a state from the estimator's
    `checkpoint_dir`, from which it must reach the same end. From a final state it yields nothing.
    `splits` are any subsets of rows that the fit works on, which a checkpoint must share too.
    `from_format_1` is for a state whose fields have changed since that format of checkpoints.
    """
    checkpoint = state = None
    if estimator.checkpoint_dir is not None:
        checkpoint = Checkpoint(estimator, job, training, splits)
        if state := checkpoint.load(state_type, from_format_1):
            job.resume(state.progress())
    for state in solve(state):  # noqa: B020
        if checkpoint:
            checkpoint.save(state)
        job.report(state.progress())
    assert state is not None
    return state
