from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from distsel.vision import merge_windows, read_boxes, score_detections

places, sizes = st.integers(0, 12), st.integers(6, 16)
windows = st.lists(st.tuples(places, places, sizes, sizes, st.integers(1, 3)), max_size=40)


def test_windows_merge_if_they_share_over_six_tenths_of_both():
    assert merge_windows([[0, 0, 10, 10, 1], [3, 0, 10, 10, 2]]).tolist() == [[1.5, 0, 10, 10, 3]]
    assert len(merge_windows([[0, 0, 10, 10], [4, 0, 10, 10]])) == 2
    assert len(merge_windows([[0, 0, 20, 20], [5, 5, 10, 10]])) == 2
    assert merge_windows([]).shape == (0, 4)


@given(windows.filter(len), st.randoms(), st.sampled_from([0, 0.3, 0.6]))
def test_merging_ignores_order_and_leaves_no_pair_that_qualifies(boxes, random, overlap):
    merged = merge_windows(boxes, overlap)
    assert_array_equal(merged, merge_windows(random.sample(boxes, len(boxes)), overlap))
    assert merged[:, 4].sum() == sum(box[4] for box in boxes)
    for a, b in combinations(merged, 2):
        sides = np.minimum(a[:2] + a[2:4], b[:2] + b[2:4]) - np.maximum(a[:2], b[:2])
        assert sides.clip(min=0).prod() <= overlap * max(a[2] * a[3], b[2] * b[3]) + 1e-9


@pytest.mark.parametrize("boxes", [[[0, 0, 5]], [[0, 0, 0, 5]], [[np.nan, 0, 5, 5]]])
def test_what_is_not_a_box_is_refused(boxes):
    with pytest.raises(ValueError, match=r"[Bb]ox"):
        merge_windows(boxes)


def test_a_second_hit_on_an_object_is_false():
    found = {"a": [[0, 0, 10, 10, 9], [1, 0, 10, 10, 8], [50, 0, 10, 10, 7]], "b": []}
    truth = {"a": [[0, 0, 10, 10], [50, 0, 10, 10]], "b": [[0, 0, 10, 10]]}
    assert score_detections(found, truth) == pytest.approx((2 / 3, 2 / 3, (1 + 2 / 3) / 3, 3, 3))


def test_a_table_may_name_pictures_by_the_ends_of_their_paths():
    box, truth = [[0, 0, 10, 10, 1]], {"a.png": [[0, 0, 10, 10]], "y/b.png": [[0, 0, 10, 10]]}
    found = {"/x/a.png": box, "/x/y/b.png": box, "/x/b.png": box, "/x/aa.png": box}
    assert score_detections(found, truth)[:2] == (0.5, 1)
    assert score_detections({"x/a.png": [], "a.png": box}, truth)[:2] == (1, 1)
    with pytest.raises(ValueError, match=r"could be for x/a\.png or z/a\.png"):
        score_detections({"x/a.png": box, "z/a.png": box}, truth)


def test_a_bad_table_of_boxes_names_its_fault(tmp_path):
    (path := tmp_path / "boxes.csv").write_text("image,x,y,w,h\na.png,1,2,3,4\na.png,1,2,,4\n")
    with pytest.raises(ValueError, match="Line 3"):
        read_boxes(path)
    path.write_text("image,left,top\n")
    with pytest.raises(ValueError, match="needs the columns"):
        read_boxes(path)
