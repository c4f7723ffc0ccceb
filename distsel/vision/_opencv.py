"""Haar cascades in OpenCV's XML: read in its present and its old layout, written in the present."""

from __future__ import annotations

import re
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from distsel.vision._cascade import Cascade
from distsel.vision._features import TILTED, Rectangles

# OpenCV accepts comments that XML forbids, such as those with a row of dashes.
_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.DOTALL)
_SIDES = ("left", "right")


class _UnsupportedError(ValueError):
    """A sound file, of a kind that is not run."""


class _XmlNode(NamedTuple):
    """On each side there is the number of another node of the tree, or else 0 and a vote."""

    feature: Element
    threshold: float
    children: list[int]
    votes: list[float]


class _XmlStage(NamedTuple):
    trees: list[list[_XmlNode]]
    threshold: float


def read_opencv(path: str | PathLike[str]) -> Cascade:
    text = _COMMENT.sub(b" ", Path(path).expanduser().read_bytes()).lstrip()
    try:
        root = _child(ElementTree.fromstring(text), "*[stages]", "stages")
        # A number that is too large for float32 becomes infinite, which a Cascade refuses.
        with np.errstate(over="ignore"):
            return _cascade(*(_read(root) if root.find("size") is None else _read_old(root)))
    except _UnsupportedError as error:
        raise ValueError(
            f"{path} is a cascade of {error} features. distsel runs Haar features only."
        ) from None
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"{path} is not an OpenCV cascade, or is damaged: {error}") from None


def _child(parent: Element, path: str, name: str | None = None) -> Element:
    if (child := parent.find(path)) is None:
        raise ValueError(f"it lacks <{name or path}>.")
    return child


def _numbers(parent: Element, name: str, count: int | None = None) -> list[float]:
    words = (_child(parent, name).text or "").split()
    if count is not None and len(words) != count:
        raise ValueError(f"a <{name}> has {len(words)} numbers instead of {count}.")
    return [float(word) for word in words]


def _whole(number: float, what: str, low: int, high: int) -> int:
    if not (low <= number <= high and number.is_integer()):
        raise ValueError(f"{what} is {number:g}, not a whole number from {low} to {high}.")
    return int(number)


def _read(root: Element) -> tuple[list[float], list[_XmlStage]]:
    """The window and the stages, from the layout of opencv_traincascade."""
    if (kind := (_child(root, "featureType").text or "").strip()) != "HAAR":
        raise _UnsupportedError(kind or "unnamed")
    features = list(_child(root, "features"))
    stages = [
        _XmlStage(
            [_read_tree(tree, features) for tree in _child(stage, "weakClassifiers")],
            _numbers(stage, "stageThreshold", 1)[0],
        )
        for stage in _child(root, "stages")
    ]
    return _numbers(root, "width", 1) + _numbers(root, "height", 1), stages


def _read_tree(tree: Element, features: list[Element]) -> list[_XmlNode]:
    """A node is its two links, a feature and a threshold. Links of 0, -1, ... are to leaves."""
    numbers = _numbers(tree, "internalNodes")
    count, rest = divmod(len(numbers), 4)
    if rest:
        raise ValueError(f"an <internalNodes> has {len(numbers)} numbers, not four for each node.")
    leaves, nodes = _numbers(tree, "leafValues", count + 1), []
    for start in range(0, len(numbers), 4):
        *sides, feature, threshold = numbers[start : start + 4]
        links = [_whole(link, "a node's link", -count, count - 1) for link in sides]
        nodes.append(
            _XmlNode(
                features[_whole(feature, "a node's feature", 0, len(features) - 1)],
                threshold,
                [max(link, 0) for link in links],
                [0.0 if link > 0 else leaves[-link] for link in links],
            )
        )
    return nodes


def _read_old(root: Element) -> tuple[list[float], list[_XmlStage]]:
    """The same from opencv_haartraining. Like OpenCV, this takes stages in the file's order."""
    stages = [
        _XmlStage(
            [[_read_old_node(node, len(tree)) for node in tree] for tree in _child(stage, "trees")],
            _numbers(stage, "stage_threshold", 1)[0],
        )
        for stage in _child(root, "stages")
    ]
    return _numbers(root, "size", 2), stages


def _read_old_node(node: Element, count: int) -> _XmlNode:
    children, votes = [0, 0], [0.0, 0.0]
    for side, name in enumerate(_SIDES):
        if node.find(f"{name}_node") is None:
            votes[side] = _numbers(node, f"{name}_val", 1)[0]
        else:
            link = _numbers(node, f"{name}_node", 1)[0]
            children[side] = _whole(link, "a node's link", 1, count - 1)
    return _XmlNode(_child(node, "feature"), _numbers(node, "threshold", 1)[0], children, votes)


def _from_the_root(tree: list[_XmlNode]) -> list[_XmlNode]:
    """The nodes with each before its children, which are then counted from it."""
    if not tree:
        raise ValueError("a tree has no nodes.")
    order, nodes = [0], []
    for place, number in enumerate(order):
        ahead = []
        for child in tree[number].children:
            ahead.append(len(order) - place if child else 0)
            order += [child] if child else []
        if len(order) > len(tree):
            raise ValueError("a tree loops, or leads to a node twice.")
        nodes.append(tree[number]._replace(children=ahead))
    if len(set(order)) < len(tree):
        raise ValueError("a tree has a node that nothing leads to.")
    return nodes


def _rectangles(feature: Element) -> list[list[float]]:
    """Three rows of x, y, width, height and weight, with the unused ones last."""
    rows = [[float(word) for word in (row.text or "").split()] for row in _child(feature, "rects")]
    if not 1 <= len(rows) <= 3 or any(len(row) != 5 for row in rows):
        raise ValueError(f"a feature needs one to three rectangles of five numbers, not {rows}.")
    used = [row for row in rows if row[4]]
    return used + [[0.0] * 5] * (3 - len(used))


def _is_tilted(feature: Element) -> bool:
    return feature.find("tilted") is not None and _numbers(feature, "tilted", 1) != [0]


def _cascade(window: list[float], stages: list[_XmlStage]) -> Cascade:
    if not stages or not all(stage.trees for stage in stages):
        raise ValueError("it has no stages, or a stage with no trees.")
    width, height = (_whole(side, "a side of the window", 1, 2**14) for side in window)
    nodes = [node for stage in stages for tree in stage.trees for node in _from_the_root(tree)]
    rectangles = np.array([_rectangles(node.feature) for node in nodes])
    boxes = rectangles[:, :, :4].clip(-1, 2**14)
    if (boxes != boxes.round()).any():
        raise ValueError("a rectangle is not in whole pixels.")
    children = np.array([node.children for node in nodes], np.int32)
    return Cascade(
        "haar",
        (width, height),
        Rectangles(
            np.array([TILTED * _is_tilted(node.feature) for node in nodes], np.uint8),
            boxes.astype(np.int16),
            rectangles[:, :, 4].astype(np.float32),
        ),
        np.array([node.threshold for node in nodes], np.float32),
        np.array([node.votes for node in nodes], np.float32),
        np.array([sum(map(len, stage.trees)) for stage in stages], np.int32),
        np.array([stage.threshold for stage in stages], np.float32),
        children if children.any() else None,
        striped=True,
    )


def _add(parent: Element, name: str, *values: Any) -> Element:
    node = SubElement(parent, name)
    node.text = " ".join(f"{v:.8e}" if isinstance(v, float) else str(v) for v in values)
    return node


def _add_tree(parent: Element, cascade: Cascade, splits: range) -> None:
    """OpenCV has votes only at leaves, so each leaf gets those along its path."""
    nodes: list[float] = []
    leaves: list[float] = []
    gathered = {splits.start: 0.0}
    for t in splits:
        for side, vote in enumerate(cascade.votes[t].tolist()):
            if ahead := 0 if cascade.children is None else int(cascade.children[t, side]):
                nodes.append(t + ahead - splits.start)
                gathered[t + ahead] = gathered[t] + vote
            else:
                nodes.append(-len(leaves))
                leaves.append(gathered[t] + vote)
        nodes += [t, float(cascade.thresholds[t])]
    tree = _add(parent, "_")
    _add(tree, "internalNodes", *nodes)
    _add(tree, "leafValues", *leaves)


def _add_features(parent: Element, features: Rectangles) -> None:
    for plane, boxes, weights in zip(*vars(features).values(), strict=True):
        feature = _add(parent, "_")
        rects = _add(feature, "rects")
        for box, weight in zip(boxes, weights.tolist(), strict=True):
            if weight:
                _add(rects, "_", *box, weight)
        if plane == TILTED:
            _add(feature, "tilted", 1)


def opencv_xml(cascade: Cascade) -> bytes:
    if cascade.kind != "haar":
        raise ValueError(
            f"OpenCV cannot run features={cascade.kind!r}, only 'haar'. Use distsel.save_model."
        )
    if cascade.soft:
        raise ValueError("OpenCV cannot run a soft cascade. Use distsel.save_model.")
    if len(cascade.stage_sizes) == 0:
        raise ValueError("The detector has no stage to write.")
    edges = np.append(cascade.roots(), len(cascade.thresholds))
    by_stage = np.split(np.arange(len(edges) - 1), edges.searchsorted(cascade.stage_sizes.cumsum()))
    storage = Element("opencv_storage")
    root = SubElement(storage, "cascade", type_id="opencv-cascade-classifier")
    _add(root, "stageType", "BOOST")
    _add(root, "featureType", "HAAR")
    _add(root, "height", cascade.window[1])
    _add(root, "width", cascade.window[0])
    _add(_add(root, "stageParams"), "maxWeakCount", max(map(len, by_stage)))
    _add(_add(root, "featureParams"), "maxCatCount", 0)
    _add(root, "stageNum", len(cascade.stage_sizes))

    stages = _add(root, "stages")
    for trees, needed in zip(by_stage[:-1], cascade.stage_thresholds.tolist(), strict=True):
        stage = _add(stages, "_")
        _add(stage, "maxWeakCount", len(trees))
        _add(stage, "stageThreshold", needed)
        classifiers = _add(stage, "weakClassifiers")
        for tree in trees:
            _add_tree(classifiers, cascade, range(edges[tree], edges[tree + 1]))
    _add_features(_add(root, "features"), cascade.features)
    ElementTree.indent(storage)
    return b'<?xml version="1.0"?>\n' + ElementTree.tostring(storage) + b"\n"
