"""Haar cascades of stumps in OpenCV's XML."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from distsel.vision._cascade import Cascade
from distsel.vision._features import Rectangles


class _UnsupportedError(ValueError):
    """A sound file, of a kind that is not run."""


def read_opencv(path: str | PathLike[str]) -> Cascade:
    try:
        return _read(ElementTree.parse(Path(path).expanduser()).getroot()[0])
    except _UnsupportedError as error:
        raise ValueError(
            f"{path} is a cascade {error}. distsel runs stumps over upright Haar features only."
        ) from None
    except (ElementTree.ParseError, LookupError, OverflowError, ValueError) as error:
        raise ValueError(f"{path} is not an OpenCV cascade, or is damaged: {error}") from None


def _child(node: Element, name: str) -> Element:
    if (child := node.find(name)) is None:
        raise ValueError(f"it lacks <{name}>.")
    return child


def _numbers(node: Element) -> list[float]:
    return [float(word) for word in (node.text or "").split()]


def _read(root: Element) -> Cascade:
    if root.get("type_id") == "opencv-haar-classifier":
        raise _UnsupportedError("in the old format of OpenCV 1")
    if (kind := (_child(root, "featureType").text or "").strip()) != "HAAR":
        raise _UnsupportedError(f"of {kind} features")
    features, stages = _child(root, "features"), _child(root, "stages")
    if any(any(_numbers(tilted)) for tilted in features.iter("tilted")):
        raise _UnsupportedError("with tilted features")
    by_stage = [_child(stage, "weakClassifiers") for stage in stages]
    stumps = [stump for stage in by_stage for stump in stage]
    nodes = [_numbers(_child(stump, "internalNodes")) for stump in stumps]
    if any(len(node) > 4 for node in nodes):
        raise _UnsupportedError("of trees deeper than stumps")

    rectangles = np.zeros((len(features), 3, 5))
    for feature, rows in zip(features, rectangles, strict=True):
        used = [numbers for numbers in map(_numbers, _child(feature, "rects")) if numbers[4]]
        rows[: len(used)] = used
    rectangles = rectangles[[int(node[2]) for node in nodes]]
    width, height = (int(_numbers(_child(root, side))[0]) for side in ("width", "height"))
    return Cascade(
        "haar",
        (width, height),
        Rectangles(
            np.zeros(len(nodes), np.uint8),
            rectangles[:, :, :4].clip(-1, 2**14).astype(np.int16),
            rectangles[:, :, 4].astype(np.float32),
        ),
        np.array([node[3] for node in nodes], np.float32),
        np.array([_numbers(_child(stump, "leafValues")) for stump in stumps], np.float32),
        np.array([len(stage) for stage in by_stage], np.int32),
        np.array([_numbers(_child(stage, "stageThreshold"))[0] for stage in stages], np.float32),
    )


def _add(parent: Element, name: str, *values: Any) -> Element:
    node = SubElement(parent, name)
    node.text = " ".join(f"{v:.8e}" if isinstance(v, float) else str(v) for v in values)
    return node


def opencv_xml(cascade: Cascade) -> bytes:
    if cascade.kind != "haar":
        raise ValueError(
            f"OpenCV cannot run features={cascade.kind!r}, only 'haar'. Use distsel.save_model."
        )
    if len(cascade.stage_sizes) == 0:
        raise ValueError("The detector has no stage to write.")
    storage = Element("opencv_storage")
    root = SubElement(storage, "cascade", type_id="opencv-cascade-classifier")
    _add(root, "stageType", "BOOST")
    _add(root, "featureType", "HAAR")
    _add(root, "height", cascade.window[1])
    _add(root, "width", cascade.window[0])
    _add(_add(root, "stageParams"), "maxWeakCount", cascade.stage_sizes.max())
    _add(_add(root, "featureParams"), "maxCatCount", 0)
    _add(root, "stageNum", len(cascade.stage_sizes))

    stages, features, t = _add(root, "stages"), _add(root, "features"), 0
    for size, needed in zip(cascade.stage_sizes, cascade.stage_thresholds.tolist(), strict=True):
        stage = _add(stages, "_")
        _add(stage, "maxWeakCount", size)
        _add(stage, "stageThreshold", needed)
        stumps = _add(stage, "weakClassifiers")
        for _ in range(size):
            stump = _add(stumps, "_")
            _add(stump, "internalNodes", 0, -1, t, float(cascade.thresholds[t]))
            _add(stump, "leafValues", *cascade.votes[t].tolist())
            rects, weights = _add(_add(features, "_"), "rects"), cascade.features.weights[t]
            for box, weight in zip(cascade.features.boxes[t], weights.tolist(), strict=True):
                if weight:
                    _add(rects, "_", *box, weight)
            t += 1
    ElementTree.indent(storage)
    return b'<?xml version="1.0"?>\n' + ElementTree.tostring(storage) + b"\n"
