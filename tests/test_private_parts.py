"""What distsel uses of scikit-learn beyond its documented names."""

import re
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.preprocessing import StandardScaler

import distsel

MOVED = "scikit-learn has changed a private part. Adapt distsel/_base/_sklearn.py."


def test_the_private_parts_of_scikit_learn_still_do_their_jobs():
    try:
        from distsel._base import _sklearn
    except ImportError as error:
        pytest.fail(f"{MOVED} {error}")

    class Estimator(BaseEstimator):
        def __init__(self, share):
            self.share = share

    Estimator._parameter_constraints = {
        "share": [
            _sklearn.Interval(_sklearn.RealNotInt, 0, 1, closed="right"),
            _sklearn.StrOptions({"auto"}),
        ]
    }

    def accepts(value):
        try:
            _sklearn.check_parameters(Estimator(value))
        except ValueError:
            return False
        return True

    assert hasattr(BaseEstimator, "_validate_params"), MOVED
    assert list(map(accepts, [1.0, "auto", 1, 0.0, "all"])) == [True] * 2 + [False] * 3, MOVED
    assert not _sklearn.transforms_to_frame(StandardScaler()), MOVED
    assert _sklearn.transforms_to_frame(StandardScaler().set_output(transform="pandas")), MOVED
    assert SelectorMixin.__abstractmethods__ == {"_get_support_mask"}, MOVED


def test_no_other_module_reaches_into_scikit_learn_or_numba():
    # Of numba's core, its guide to writing extensions documents cgutils.
    numba = r"numba\.core(?! import cgutils\n)"
    private = re.compile(rf"from sklearn[\w.]*(\._| import _)|\._validate_params|{numba}")
    root = Path(distsel.__file__).parent
    found = [path.name for path in root.rglob("*.py") if private.search(path.read_text("utf-8"))]
    assert found == ["_sklearn.py"]
