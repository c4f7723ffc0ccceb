import logging

import numpy as np
import pytest

import distsel


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 4000))
    y = X[:, ::400].sum(axis=1) + X[:, 1] * X[:, 2] > 0
    return distsel.write_matrix(tmp_path_factory.mktemp("cluster") / "X.zarr", X, labels=y)


@pytest.fixture
def said():
    """The lines that distsel logs, and any tracebacks. A quiet cluster silences `caplog`."""
    lines, handler = [], logging.Handler(logging.WARNING)
    handler.addFilter(lambda record: record.name == "distsel" or bool(record.exc_info))
    handler.emit = lambda record: lines.append(record.getMessage())
    loggers = [logging.getLogger(name) for name in ("distsel", "asyncio", "distributed.client")]
    for logger in loggers:
        logger.addHandler(handler)
    yield lines
    for logger in loggers:
        logger.removeHandler(handler)
