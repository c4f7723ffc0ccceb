import pytest

from distsel.engine import Job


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
