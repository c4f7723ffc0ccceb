"""Outcomes of every kind, with a known cause."""

import numpy as np

import distsel

EFFECTS = {3: 1.2, 170: -1.0, 341: 0.8, 499: -0.8}
SELECTORS = {
    "linear": distsel.ForwardRegressionSelector,
    "logistic": distsel.ForwardLogisticSelector,
    "softmax": distsel.ForwardLogisticSelector,
    "cox": distsel.ForwardSurvivalSelector,
}


def cross_validated(kind):
    return getattr(distsel, f"{SELECTORS[kind].__name__}CV")


def surv(event, time):
    return np.array(list(zip(event, time, strict=True)), [("event", bool), ("time", float)])


def outcome(kind, effect, rng):
    """Survival times are whole numbers, so many are tied."""
    if kind == "linear":
        return 10 + 3 * (effect + rng.normal(size=len(effect)))
    if kind == "cox":
        death, end = rng.exponential(np.exp(-effect)), rng.exponential(3, len(effect))
        return surv(death <= end, np.ceil(8 * np.minimum(death, end)))
    noisy = 1.5 * effect + rng.logistic(size=len(effect))
    return np.digitize(noisy, [-1, 1] if kind == "softmax" else [0])


def planted(kind, n=400, d=600, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    y = outcome(kind, X[:, list(EFFECTS)] @ list(EFFECTS.values()), rng)
    return X * rng.uniform(0.5, 2, d) + 3, y
