"""Judge detections against true boxes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import dropwhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from distsel.vision._merging import as_boxes
from distsel.vision._pictures import is_path


class DetectionScores(NamedTuple):
    """`average_precision` is the area under the envelope of precision against recall."""

    precision: float
    recall: float
    average_precision: float
    n_detections: int
    n_objects: int


def score_detections(
    found: Mapping[Any, Any], truth: Mapping[Any, Any], iou: float = 0.5
) -> DetectionScores:
    """Precision, recall and average precision over the pictures in `found`.

    From the highest score down, a detection takes the free true box with which its intersection
    over union is highest, if that reaches `iou`. A second detection of an object is a false one.

    Parameters
    ----------
    found
        Each picture's rows of x, y, width, height and score.
    truth
        Each picture's rows of x, y, width and height. A picture that it lacks has no object.
        A file may be named by the end of its path, as in a table from `read_boxes`.

    Examples
    --------
    >>> found = {"a": [[0, 0, 10, 10, 9.0], [40, 0, 10, 10, 2.0]]}
    >>> score_detections(found, {"a": [[1, 0, 10, 10]]})[:3]
    (0.5, 1.0, 1.0)
    """
    if not 0 < iou <= 1:
        raise ValueError(f"iou must be above 0 and at most 1, not {iou}.")
    outcomes, n_objects, truth = [], 0, match_truth(truth, found)
    for name, detections in found.items():
        free = as_boxes(truth.get(name, []))
        n_objects += len(free)
        for *box, score in sorted(as_boxes(detections).tolist(), key=lambda row: -row[4]):
            overlaps = _intersection_over_union(np.array(box), free)
            if hit := overlaps.max(initial=0) >= iou:
                free = np.delete(free, overlaps.argmax(), axis=0)
            outcomes.append((-score, hit))
    # Among equal scores the false ones come first, so that the pictures' order does not matter.
    hits = np.array([hit for _, hit in sorted(outcomes)], bool)
    precisions = hits.cumsum() / np.arange(1, len(hits) + 1)
    envelope = np.maximum.accumulate(precisions[::-1])[::-1]
    return DetectionScores(
        precision=float(hits.sum() / max(len(hits), 1)),
        recall=float(hits.sum() / max(n_objects, 1)),
        average_precision=float(envelope[hits].sum() / max(n_objects, 1)),
        n_detections=len(hits),
        n_objects=n_objects,
    )


def match_truth(truth: Mapping[Any, Any], names: Iterable[Any]) -> dict[Any, Any]:
    """Give each picture its own entry, or else the longest free one with which its path ends."""
    names, boxes = list(names), defaultdict(list)
    # One file may be written in two ways, such as a.jpg and ./a.jpg.
    for entry, found in truth.items():
        boxes[_as_key(entry)].append(as_boxes(found)[:, :4])
    matched = {name: _as_key(name) for name in names if _as_key(name) in boxes}
    owners = {entry: name for name, entry in matched.items()}
    free = _by_ending([entry for entry in boxes if is_path(entry) and entry not in owners])
    for name in [name for name in names if is_path(name) and name not in matched]:
        parts = Path(name).absolute().parts
        endings = (parts[start:] for start in range(len(parts)))
        if (entry := next((free[ending] for ending in endings if ending in free), None)) is None:
            continue
        if owners.setdefault(entry, name) != name:
            raise ValueError(f"The true boxes of {entry} could be for {owners[entry]} or {name}.")
        matched[name] = entry
    return {name: np.concatenate(boxes[entry]) for name, entry in matched.items()}


def _as_key(name: Any) -> Any:
    return Path(name) if is_path(name) else name


def _by_ending(paths: list[Path]) -> dict[tuple[str, ...], Path]:
    """A list that lies beside its pictures' folder names them with "..", which no path ends in."""
    climbing = {tuple(dropwhile("..".__eq__, path.parts)): path for path in paths}
    return climbing | {path.parts: path for path in paths}


def _intersection_over_union(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    ends = np.minimum(box[:2] + box[2:], others[:, :2] + others[:, 2:4])
    shared = (ends - np.maximum(box[:2], others[:, :2])).clip(min=0).prod(axis=1)
    return shared / (box[2:].prod() + others[:, 2:4].prod(axis=1) - shared)
