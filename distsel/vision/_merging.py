"""Turn the many windows on an object into one box."""

from __future__ import annotations

from typing import Any

import numpy as np

OVERLAP = 0.6
# Windows have margins, so those of two people side by side overlap more than the people do.
_NESTED = 0.8
# The powers of their scores by which windows count for a box's place, and for its score.
_PLACE_POWER, _SCORE_POWER = 2, 3


def merge_windows(boxes: Any, overlap: float = OVERLAP) -> np.ndarray:
    """Merge windows whose intersection exceeds `overlap` of both areas into their average.

    The window with the highest score takes all that qualify with it, then the best one left does,
    and so on. The averages are merged in the same way until no two qualify. Ties go by position,
    so the order of the rows does not matter.

    Parameters
    ----------
    boxes : array of shape (n, 4) or (n, 5)
        Rows of x, y, width, height and, optionally, a score.
    overlap : float, default=0.6

    Returns
    -------
    ndarray of shape (n_boxes, 5)
        Rows of the same form, best first. A score is the sum of the windows' scores.

    Examples
    --------
    >>> merge_windows([[0, 0, 10, 10], [2, 0, 10, 10], [50, 0, 10, 10]]).tolist()
    [[1.0, 0.0, 10.0, 10.0], [50.0, 0.0, 10.0, 10.0]]
    """
    if not 0 <= overlap <= 1:
        raise ValueError(f"overlap must be from 0 to 1, not {overlap}.")
    boxes = as_boxes(boxes)
    scored = np.column_stack([boxes, np.ones(len(boxes))])[:, :5]
    return merge_and_count(scored, overlap)[0][:, : boxes.shape[1]]


def as_boxes(boxes: Any) -> np.ndarray:
    boxes = np.asarray(boxes, float)
    if boxes.shape == (0,):
        boxes = boxes.reshape(0, 4)
    if boxes.ndim != 2 or boxes.shape[1] not in (4, 5):
        raise ValueError(
            f"Boxes are rows of x, y, width, height and perhaps a score, not shape {boxes.shape}."
        )
    if not (valid := np.isfinite(boxes).all(axis=1) & (boxes[:, 2:4] > 0).all(axis=1)).all():
        raise ValueError(f"The box {boxes[valid.argmin()].tolist()} is empty or not finite.")
    return boxes


def best_first(boxes: np.ndarray) -> np.ndarray:
    return np.lexsort((*boxes[:, 3::-1].T, -boxes[:, 4]))


def merge_and_count(boxes: np.ndarray, overlap: float = OVERLAP) -> tuple[np.ndarray, np.ndarray]:
    """The merged boxes, best first, and how many windows each is the average of."""
    counts: np.ndarray = np.ones(len(boxes))
    while True:
        order = best_first(boxes)
        boxes, counts = boxes[order], counts[order]
        owners = _owners(boxes, overlap, of_both=True)
        if (leads := owners == np.arange(len(boxes))).all():
            return boxes, counts
        boxes[:, :4] *= counts[:, None]
        boxes = np.array([np.bincount(owners, column, len(leads)) for column in boxes.T]).T[leads]
        counts = np.bincount(owners, counts, len(leads))[leads]
        boxes[:, :4] /= counts[:, None]


def vote_and_count(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `merge_and_count`, for the many weak windows that a soft cascade leaves around an object.

    Better windows count for more. Boxes are not merged again, which would join neighbours.
    """
    boxes = boxes[best_first(boxes)]
    owners = np.unique(_owners(boxes, OVERLAP, of_both=True), return_inverse=True)[1]
    weights = boxes[:, 4] ** _PLACE_POWER
    places = [np.bincount(owners, weights * x) / np.bincount(owners, weights) for x in boxes.T[:4]]
    scores = np.bincount(owners, boxes[:, 4] ** _SCORE_POWER) ** (1 / _SCORE_POWER)
    order = best_first(boxes := np.column_stack([*places, scores]))
    return boxes[order], np.bincount(owners)[order]


def suppress_overlaps(boxes: np.ndarray) -> np.ndarray:
    """Of boxes listed best first, drop those that much overlap a better one, or nest with it."""
    leads = _owners(boxes, OVERLAP, of_both=True) == np.arange(len(boxes))
    return drop_nested(boxes[leads], _NESTED)


def drop_nested(boxes: np.ndarray, overlap: float = OVERLAP) -> np.ndarray:
    """Of boxes listed best first, drop those that lie mostly within a better one, or around it."""
    return boxes[_owners(boxes, overlap, of_both=False) == np.arange(len(boxes))]


def _owners(boxes: np.ndarray, overlap: float, *, of_both: bool) -> np.ndarray:
    from distsel.vision._loops import assign_boxes

    if len(boxes) < 2:
        return np.arange(len(boxes))
    x, width = boxes[:, 0], boxes[:, 2]
    by_left, reach = np.argsort(x), np.full(len(x), width.max())
    if of_both and overlap > 0:
        reach = np.minimum(reach, width / overlap)
    firsts, lasts = x[by_left].searchsorted([x - reach, x + width])
    owners = np.full(len(boxes), -1)
    assign_boxes(
        np.ascontiguousarray(boxes), by_left, firsts, lasts, float(overlap), of_both, owners
    )
    return owners
