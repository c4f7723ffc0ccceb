import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import distsel
from distsel.vision import rectangle_features
from distsel.vision._features import all_features, contrasts
from tests.vision.pictures import clutter, scene

SIGNS = {
    "edge_x": [[-1, 1]],
    "edge_y": [[-1], [1]],
    "line_x": [[-1, 2, -1]],
    "line_y": [[-1], [2], [-1]],
    "diagonal": [[1, -1], [-1, 1]],
}


def random_patches(count, height, width):
    return np.random.default_rng(0).integers(256, size=(count, height, width), dtype=np.uint8)


def named_part(name):
    title, size, _, x, y = name.split()
    (width, height), x, y = map(int, size.split("x")), int(x[1:-1]), int(y[:-1])
    return title, np.s_[:, y : y + height, x : x + width]


@pytest.mark.parametrize(("side", "count"), [(19, 63_960), (24, 162_336)])
def test_the_haar_set_is_that_of_viola_and_jones(side, count):
    assert rectangle_features(random_patches(1, side, side)).shape == (1, count)


def test_haar_values_are_what_their_names_say():
    patches = random_patches(11, 6, 7)
    X, expected = rectangle_features(patches), []
    for title, part in map(named_part, X.feature_names):
        signs = np.array(SIGNS[title])
        mask = np.kron(signs, np.ones(np.floor_divide(patches[part].shape[1:], signs.shape)))
        expected.append((patches[part] * mask).sum(axis=(1, 2)))
    norms = 4 * 5 * patches[:, 1:-1, 1:-1].std(axis=(1, 2))
    assert_allclose(X.to_numpy(), (expected / norms).T, rtol=1e-6)


def test_channel_values_are_what_their_names_say():
    patches = random_patches(5, 12, 10).astype(float)
    dy, dx = np.gradient(patches, axis=(1, 2))
    strength, angle = 12 * np.sqrt(2 * np.hypot(dx, dy)), np.degrees(np.arctan2(dy, dx))
    planes = {
        "intensity": patches - patches[:, 1:-1, 1:-1].mean(axis=(1, 2), keepdims=True),
        "gradient": strength,
    }
    for centre in range(0, 180, 30):
        distance = abs((angle - centre + 90) % 180 - 90)
        planes[f"gradient{centre}"] = strength * (1 - distance / 30).clip(min=0)
    X = rectangle_features(patches, "channels")
    sums = [
        planes[title][part].sum(axis=(1, 2)) for title, part in map(named_part, X.feature_names)
    ]
    assert_allclose(X.to_numpy(), (sums / strength[:, 1:-1, 1:-1].sum(axis=(1, 2))).T, atol=1e-3)


@given(st.tuples(st.integers(4, 20), st.integers(4, 20)))
def test_a_contrast_lies_within_the_border_and_is_zero_on_an_even_plane(window):
    # A detector shows only the few contrasts that it chose, which need not lie near the border.
    found = contrasts(all_features("channels", window), window, np.random.default_rng(0))
    corners, sizes = found.boxes[:, :2, :2], found.boxes[:, :2, 2:]
    assert (corners >= 1).all()
    assert (corners + sizes < window).all()
    assert_allclose((sizes.prod(axis=2) * found.weights[:, :2]).sum(axis=1), 0, atol=1e-4)


@given(st.integers(0, 1100), st.integers(0, 1100), st.lists(st.integers(0, 99), min_size=1))
def test_any_rectangle_reads_as_the_whole_matrix_does(start, stop, columns):
    X = rectangle_features(random_patches(1100, 4, 4))
    whole = X.to_numpy()
    assert_array_equal(X[start:stop, columns].to_numpy(), whole[start:stop, columns])
    assert_array_equal(X[start::-7, columns].to_numpy(), whole[start::-7, columns])


@pytest.mark.parametrize("kind", ["haar", "channels"])
def test_a_flat_patch_has_zeros(kind):
    assert not rectangle_features(np.full((2, 8, 8), 200, np.uint8), kind).to_numpy().any()


@pytest.mark.parametrize(
    "model",
    [
        distsel.ForwardSVMSelector(n_features_to_select=5),
        distsel.StumpBoostClassifier(n_estimators=10),
        distsel.FisherDiscriminant(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_estimators_learn_from_it_as_from_its_values(model):
    y = np.arange(120) % 2
    X = rectangle_features([scene([(0, 0, 9, 9)] * k, (9, 9), i) for i, k in enumerate(y)])
    lazy = model.fit(X[:80], y[:80]).predict(X[80:])
    assert_array_equal(lazy, model.fit(X.to_numpy()[:80], y[:80]).predict(X.to_numpy()[80:]))
    assert np.mean(lazy == y[80:]) > 0.9


def test_only_the_patches_travel():
    X = rectangle_features(random_patches(50, 19, 19))
    X[:, :5].to_numpy()
    assert len(pickle.dumps(X.source)) < 50 * 19 * 19 + 1000


def test_unequal_patches_and_unknown_kinds_are_refused():
    with pytest.raises(ValueError, match=r"one size, but 1 has shape \(9, 8\)"):
        rectangle_features([clutter((8, 8), 0), clutter((9, 8), 0)])
    with pytest.raises(ValueError, match="'lbp'"):
        rectangle_features(random_patches(1, 8, 8), "lbp")
