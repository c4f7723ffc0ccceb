"""Every method, set up to take several rounds on the `store` fixture."""

from contextlib import contextmanager

import numpy as np
from sklearn.base import clone

import distsel
from distsel.engine import Placement

METHODS = {
    "select": distsel.ForwardSVMSelector(30),
    "cross-validate": distsel.ForwardSVMSelectorCV(30, cv=2),
    "descend": distsel.ForwardSVMSelectorCV(60, cv=2, solver="descent"),
    "stability": distsel.StabilitySelector(8, n_resamples=6, n_permutations=9),
    "discover": distsel.FDRSelector(n_permutations=19),
    "mkl": distsel.MultipleKernelSVC(
        feature_groups={f"part{i}": list(range(300 * i, 300 * i + 300)) for i in range(4)}, tol=1e-3
    ),
    "boost": distsel.StumpBoostClassifier(n_estimators=20),
    "lda": distsel.FisherDiscriminant(),
}


def fit(method, store, **settings):
    return clone(METHODS[method]).set_params(**settings).fit(store, store.labels)


def assert_same_model(model, expected, store):
    if isinstance(expected, distsel.StabilitySelector):
        for name in ("selected_", "frequencies_", "cutoff_", "p_value_", "represented_by_"):
            np.testing.assert_equal(getattr(model, name), getattr(expected, name))
        return
    if isinstance(expected, distsel.FDRSelector):
        np.testing.assert_equal(model.credible_sets_, expected.credible_sets_)
        np.testing.assert_allclose(model.q_values_, expected.q_values_)
        return
    X = store.to_numpy()
    np.testing.assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-6)


@contextmanager
def before_each_scan(action):
    """Call `action(number)` on the driver before each scan. Yields the list of their names."""
    names, scan = [], Placement.scan

    def announced(self, name, *args, **kwargs):
        names.append(name)
        action(len(names) - 1)
        return scan(self, name, *args, **kwargs)

    Placement.scan = announced
    try:
        yield names
    finally:
        Placement.scan = scan


@contextmanager
def in_mid_fit(action):
    """Call `action()` before the second scan, which there must be."""
    with before_each_scan(lambda scan: scan == 1 and action()) as names:
        yield
    assert len(names) > 1
