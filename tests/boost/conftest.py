import pytest

from distsel.boost import _search
from distsel.engine import Job


@pytest.fixture
def in_passes(monkeypatch):
    """Keep even a test's few columns from all being pooled, so that passes must find them."""
    # No parameter says how a stump is searched. It would take half a million cells in every
    # example, which is too many for brute force.
    monkeypatch.setattr(_search, "_FEW_CELLS", 0)
    monkeypatch.setattr(_search, "_FEW_COLUMNS", 0)
    monkeypatch.setattr(_search, "_LARGEST_POOL", 2)


@pytest.fixture(params=["in passes", "pooled whole"])
def either_search(request):
    if request.param == "in passes":
        request.getfixturevalue("in_passes")


@pytest.fixture
def fit_in_steps(monkeypatch):
    """Interrupt a fit after every checkpoint and start it again. Counts the interruptions."""

    def interrupt(*_):
        raise KeyboardInterrupt

    def run(fit):
        with monkeypatch.context() as patch:
            patch.setattr(Job, "report", interrupt)
            for count in range(1000):
                try:
                    fit()
                except KeyboardInterrupt:
                    continue
                return count
        raise AssertionError("The fit never ends.")

    return run
