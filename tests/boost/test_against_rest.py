import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits

from distsel import FeatureMatrix, StumpBoostClassifier
from tests.boost.sources import counting_blocks

X, y = (part[:600] for part in load_digits(return_X_y=True))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_each_class_is_boosted_against_the_rest_on_its_share_of_the_rounds(either_search, form):
    model = StumpBoostClassifier(43).fit(form(X), y)
    assert (len(model.features_), model.stop_reason_) == (43, "all rounds")
    for digit, rounds in [(0, 5), (9, 4)]:
        alone = StumpBoostClassifier(rounds).fit(X, y == digit)
        assert_array_equal(model.features_[digit::10], alone.features_)
        assert_array_equal(model.polarities_[digit::10], alone.polarities_)
        assert_allclose(
            model.decision_function(X)[:, digit], 2 * alone.decision_function(X), atol=1e-8
        )
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))


@pytest.mark.parametrize("n_classes", [4, 10])
def test_from_four_classes_up_the_default_beats_samme(n_classes):
    rng, labels = np.random.default_rng(0), np.arange(400) // 2 % n_classes
    markers = rng.normal(size=(400, 30)) + 7 * (labels[:, None] == np.arange(30))
    scores = [
        StumpBoostClassifier(50, multi_class=way)
        .fit(markers[::2], labels[::2])
        .score(markers[1::2], labels[1::2])
        for way in ("auto", "samme")
    ]
    assert scores[0] > scores[1] + 0.05


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_all_turns_share_one_read_of_the_blocks(either_search, form):
    # Positive numbers would also be read to see whether they are counts.
    source, widths = counting_blocks(form(-X))
    StumpBoostClassifier(30).fit(FeatureMatrix(source), y)
    assert X.shape[1] <= sum(widths) < 2 * X.shape[1]


@pytest.mark.parametrize("patience", [None, 2])
def test_it_resumes_in_the_middle_of_the_turns(in_passes, patience, tmp_path, fit_in_steps):
    model = StumpBoostClassifier(25, n_iter_no_change=patience)
    expected = model.fit(X, y).decision_function(X)
    model.set_params(checkpoint_dir=tmp_path)
    assert fit_in_steps(lambda: model.fit(X, y)) > 10
    assert_array_equal(model.decision_function(X), expected)


def test_a_four_class_fit_that_version_0_1_0_began_by_samme_goes_on_by_samme(tmp_path):
    shutil.copy(Path(__file__).with_name("checkpoint-0.1.0-samme.npz"), tmp_path / "checkpoint.npz")
    model = StumpBoostClassifier(30, checkpoint_dir=tmp_path)
    expected = StumpBoostClassifier(30, multi_class="samme").fit(X, y % 4)
    assert_allclose(model.fit(X, y % 4).decision_function(X), expected.decision_function(X))


def test_a_checkpoint_of_version_0_1_0_resumes(tmp_path):
    """It was saved during the second class's turn."""
    shutil.copy(Path(__file__).with_name("checkpoint-0.1.0.npz"), tmp_path / "checkpoint.npz")
    model = StumpBoostClassifier(150)
    expected = model.fit(X, y).decision_function(X)
    model.set_params(checkpoint_dir=tmp_path)
    assert_allclose(model.fit(X, y).decision_function(X), expected, atol=1e-8)
