import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

from distsel import StumpBoostClassifier
from tests.cluster.methods import before_each_scan

X, y = (part[:600] for part in load_digits(return_X_y=True))


def test_each_class_is_boosted_against_the_rest_on_its_share_of_the_rounds():
    model = StumpBoostClassifier(43).fit(X, y)
    assert (len(model.features_), model.stop_reason_) == (43, "all rounds")
    for digit, rounds in [(0, 5), (9, 4)]:
        alone = StumpBoostClassifier(rounds).fit(X, y == digit)
        assert_array_equal(model.features_[digit::10], alone.features_)
        assert_array_equal(model.polarities_[digit::10], alone.polarities_)
        assert_allclose(
            model.decision_function(X)[:, digit], 2 * alone.decision_function(X), atol=1e-8
        )
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))


def test_with_ten_classes_it_beats_samme():
    scores = [
        StumpBoostClassifier(50, multi_class=way).fit(X[::2], y[::2]).score(X[1::2], y[1::2])
        for way in ("auto", "samme")
    ]
    assert scores[0] > scores[1] + 0.05


@pytest.mark.parametrize("patience", [None, 2])
def test_it_resumes_in_the_middle_of_the_turns(patience, tmp_path):
    def interrupt(scan):
        if scan == 4:
            raise InterruptedError

    model = StumpBoostClassifier(40, n_iter_no_change=patience)
    expected = model.fit(X, y).decision_function(X)
    model.set_params(checkpoint_dir=tmp_path)
    with before_each_scan(interrupt), pytest.raises(InterruptedError):
        model.fit(X, y)
    assert_array_equal(model.fit(X, y).decision_function(X), expected)
