import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

import distsel
from distsel import plotting
from tests.any_estimator import counts

VALUES, y = counts(n=200)
X = pd.DataFrame(VALUES).add_prefix("g").rename(columns={"g17": r"$\bad{$"})


@pytest.fixture
def ax():
    axes = Figure().add_subplot()
    yield axes
    axes.figure.savefig(io.BytesIO(), format="svg")


def bars(ax):
    names = (label.get_text().replace(r"\$", "$") for label in ax.get_yticklabels())
    return dict(zip(names, (bar.get_width() for bar in ax.patches), strict=True))


def test_accuracy_shows_the_mean_scores_and_the_choice(ax):
    selector = distsel.ForwardSVMSelectorCV(6, cv=3).fit(X, y)
    assert plotting.plot_accuracy(selector, ax) is ax
    assert_allclose(ax.lines[0].get_ydata(), selector.cv_results_["mean_test_score"])
    assert ax.lines[1].get_xdata()[0] == selector.n_features_


def test_stability_shows_frequencies_by_name(ax):
    selector = distsel.StabilitySelector(n_resamples=10).fit(X, y)
    shown = bars(plotting.plot_stability(selector, ax, top=3))
    assert shown == {X.columns[j]: selector.frequencies_[j] for j in (3, 17, 41)}


def test_feature_weights_go_with_their_names(ax):
    selector = distsel.ForwardSVMSelector(4).fit(X, y)
    weights = zip(
        selector.get_feature_names_out(),
        selector.coef_[0, selector.get_support()] * selector.scale_,
        strict=True,
    )
    assert bars(plotting.plot_feature_weights(selector, ax)) == dict(weights)


def test_a_boosted_models_weights_are_its_shares_of_the_votes(ax):
    model = distsel.StumpBoostClassifier(8).fit(X, y)
    votes = pd.Series(model.estimator_weights_).groupby(X.columns[model.features_]).sum()
    shares = (votes / votes.sum()).to_dict()
    assert bars(plotting.plot_feature_weights(model, ax)) == pytest.approx(shares)


@pytest.mark.parametrize("groups", [False, True])
def test_kernel_weights_add_up_to_one(ax, groups):
    model = distsel.MultipleKernelSVC(feature_groups={"a": range(30), "b": range(30, 60)}).fit(X, y)
    plotting.plot_kernel_weights(model, ax, groups=groups)
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(1)


def test_the_boosting_curve_ends_at_the_models_error(ax):
    model = distsel.StumpBoostClassifier(8).fit(X, y)
    plotting.plot_boosting(model, X, y, ax)
    assert ax.lines[1].get_ydata()[-1] == pytest.approx(1 - model.score(X, y))


def test_the_cascade_curve_ends_at_the_total_rate(ax):
    cascade = distsel.CascadeClassifier(n_stages=2).fit(X, y)
    plotting.plot_cascade(cascade, ax)
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(cascade.detection_rate_, abs=0.01)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_projection_has_a_mark_for_each_class(ax, n_classes):
    labels = np.array(["_a", "b", "c"])[np.arange(200) % n_classes]
    plotting.plot_projection(distsel.FisherDiscriminant().fit(X, labels), X, labels, ax)
    assert [text.get_text() for text in ax.get_legend().texts] == sorted(set(labels))


def test_new_axes_are_made_for_a_fitted_model_only():
    with pytest.raises(NotFittedError):
        plotting.plot_accuracy(distsel.ForwardSVMSelectorCV())
    assert len(plotting.plot_feature_weights(distsel.ForwardSVMSelector(2).fit(X, y)).patches) == 2


def test_the_key_to_a_weights_sign_sits_at_zero(ax):
    selector = distsel.ForwardSVMSelector(4).fit(X, np.where(y, "ill", "well"))
    left, right = plotting.plot_feature_weights(selector, ax).texts
    assert (left.get_text().strip(), right.get_text().strip()) == ("← ill", "well →")
    zero = ax.transData.transform((0, 0))[0]
    assert_allclose([left.get_window_extent().x1, right.get_window_extent().x0], zero, atol=1)


def test_survival_curves_are_kaplan_and_meiers(ax):
    rows = [(True, 1), (False, 2), (True, 3), (False, 4)] + [(True, 1)] * 8
    labels = np.array(rows, dtype=[("event", bool), ("time", float)])
    low = plotting.plot_survival(labels, np.arange(12), ax).lines[0]
    assert_allclose(low.get_xydata(), [[0, 1], [1, 0.75], [2, 0.75], [3, 0.375], [4, 0.375]])


def test_calibration_shows_the_share_observed_at_each_probability(ax):
    happened = [True] * 5 + [False] * 45 + [True] * 30 + [False] * 20
    curve = plotting.plot_calibration(happened, np.repeat([0.2, 0.9], 50), ax).lines[0]
    assert_allclose(curve.get_xydata(), [[0.2, 0.1], [0.9, 0.6]])


def test_the_area_under_a_roc_curve_is_the_share_of_pairs_in_order(ax):
    curve = plotting.plot_roc(list("abab"), {"b": [1, 2, 3, 4]}, ax).lines[0]
    assert np.trapezoid(curve.get_ydata(), curve.get_xdata()) == 0.75


def test_a_manhattan_plot_keeps_every_peak_of_many_variants():
    n = 400_000
    variants = np.zeros(n, [("chromosome", object), ("position", int)])
    variants["chromosome"] = np.repeat(["chrX", "chr10", "chr2", ""], n // 4)
    variants["position"] = np.arange(n) % (n // 4)
    heights = np.random.default_rng(0).exponential(0.43, n)
    heights[[5, 250_000]], heights[300_000:] = (700, 9), np.nan
    ax = plotting.plot_manhattan(variants, heights, [250_000, n - 1], Figure().add_subplot())
    assert [label.get_text() for label in ax.get_xticklabels()] == ["2", "10", "X"]
    points = np.vstack([line.get_xydata() for line in ax.lines[:2]])
    assert len(points) < n / 5
    assert_allclose(points[points[:, 1] > 8], [[1 / 6, 9], [2 / 3, 700]], atol=0.01)
    assert_allclose(ax.lines[-1].get_xydata(), [[1 / 6, 9]], atol=0.01)
    assert ax.get_ylim()[1] > 700
