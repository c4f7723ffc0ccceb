"""Is there any signal?"""

from __future__ import annotations

from typing import Any

from distsel.evidence._intervals import Estimate
from distsel.selection.inference._signal import SIGNIFICANT
from distsel.selectors import FDRSelector


def signal_test(
    X: Any,
    y: Any = None,
    model: str = "auto",
    forced: Any = None,
    groups: Any = None,
    strata: Any = None,
    **options: Any,
) -> float:
    """The p-value for "no feature adds to the forced ones", usually from one pass.

    It is `FDRSelector`'s `p_value_`, and takes that estimator's arguments.
    """
    selector = FDRSelector(model=model, max_features=0, forced=forced, **options)
    return selector.fit(X, y, groups=groups, strata=strata).p_value_


def verdict(p_value: float | None, gain: Estimate | None) -> str | None:
    """What the test for signal and a `Validation`'s gain say together.

    That is "signal", "no signal", or "inconclusive" where they disagree. If one is None the other
    decides, and if both are, so is the verdict.
    """
    votes = {bool(p_value <= SIGNIFICANT)} if p_value is not None else set()
    votes |= {bool(gain.low > 0)} if gain is not None else set()
    if len(votes) != 1:
        return "inconclusive" if votes else None
    return "signal" if votes.pop() else "no signal"
