"""Simulated studies with a known truth, for `evidence.py` and the tests. Needs only NumPy."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np

KINDS = ("classes", "numbers", "survival")


@dataclass
class Study:
    """`truth` holds the columns with an effect. `X_new` and `y_new` are new samples."""

    X: np.ndarray
    y: np.ndarray
    truth: np.ndarray
    groups: np.ndarray | None = None
    forced: list | None = None
    X_new: np.ndarray | None = field(default=None, repr=False)
    y_new: np.ndarray | None = field(default=None, repr=False)


def outcome(kind, signal, rng, rare=False):
    """An outcome that follows `signal` plus noise of variance 1.

    With `rare`, a tenth are cases, a tenth have an event, or the numbers have a long tail.
    """
    n = len(signal)
    if kind == "numbers":
        noise = rng.standard_normal(n)
        return signal + ((np.exp(noise) - 1.65) / 2.16 if rare else noise)
    if kind == "classes":
        liability = signal + rng.logistic(size=n) / 1.81
        return (liability > np.quantile(liability, 0.9 if rare else 0.5)).astype(int)
    time = rng.exponential(size=n) * np.exp(-1.28 * signal)
    censored = rng.uniform(0.5, 1.5, n) * np.quantile(time, 0.1 if rare else 0.65)
    y = np.empty(n, [("event", bool), ("time", float)])
    y["event"], y["time"] = time <= censored, np.minimum(time, censored)
    return y


@cache
def _real(data, name):
    with np.load(data / "matrices" / f"{name}.npz") as stored:
        return stored["X"]


def planted(columns, kind, seed, data=None, n_effects=15, share=0.6):
    """Effects of equal size among 1,000 columns, which explain a `share` of the variance."""
    rng = np.random.default_rng([seed, 1])
    if columns == "independent":
        X = rng.standard_normal((295, 1000))
    elif columns == "genes":
        X = _real(data, "nki_vandevijver")
        X = X[:, rng.choice(X.shape[1], 1000, replace=False)].astype(float)
    else:
        X = _real(data, "mice")
        first = rng.integers(X.shape[1] - 1000)
        X = X[rng.choice(len(X), 600, replace=False), first : first + 1000].astype(float)
    truth = rng.choice(np.flatnonzero(X.std(axis=0) > 0), n_effects, replace=False)
    z = (X[:, truth] - X[:, truth].mean(axis=0)) / X[:, truth].std(axis=0)
    signal = z @ rng.choice([-1, 1], n_effects)
    signal *= np.sqrt(share / (1 - share)) / signal.std()
    return Study(X, outcome(kind, signal, rng), truth)
