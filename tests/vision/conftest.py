import pytest

from distsel.vision import CascadeDetector
from tests.vision.pictures import QUICK, backgrounds, positives


@pytest.fixture(scope="session")
def detectors():
    return {
        kind: CascadeDetector(features=kind, **QUICK).fit(positives(), backgrounds())
        for kind in ("haar", "channels")
    }


@pytest.fixture(params=["haar", "channels"])
def detector(request, detectors):
    return detectors[request.param]


@pytest.fixture
def haar(detectors):
    return detectors["haar"]
