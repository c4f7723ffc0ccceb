"""`distsel detect`."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from distsel.cli._cluster import Scheduler, Workers, cluster
from distsel.cli._destination import Overwrite, check_file, spare_inputs
from distsel.cli._output import AsJson, print_csv, print_json, say, working, write_csv
from distsel.cli.train_detector import is_opencv_file, parse_size

_COLUMNS = ("image", "x", "y", "w", "h", "score")


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="What to find")


def detect(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A file from `train-detector`, or OpenCV's .xml.")
    ],
    pictures: Annotated[list[str], typer.Argument(help="Pictures, and folders of them.")],
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the boxes to a CSV or .json file.")
    ] = None,
    draw: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write the pictures here, with their boxes.")
    ] = None,
    truth: Annotated[
        str | None, typer.Option(metavar="FILE", help="Score against a CSV of image, x, y, w, h.")
    ] = None,
    iou: Annotated[
        float, typer.Option(min=0.01, max=1, help="The overlap with a true box that is a hit.")
    ] = 0.5,
    min_size: Annotated[str | None, _option("WxH", "The smallest object.")] = None,
    max_size: Annotated[str | None, _option("WxH", "The largest object.")] = None,
    scale_factor: Annotated[float | None, _option("X", "From one size to the next.")] = None,
    step: Annotated[int | None, _option("N", "Pixels between windows, at their scale.")] = None,
    min_score: Annotated[float | None, _option("X", "Drop boxes with a lower score.")] = None,
    min_neighbors: Annotated[int | None, _option("N", "Other windows that a box needs.")] = None,
    merge: Annotated[bool, typer.Option(help="Merge the windows on one object.")] = True,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find objects in pictures, and print their boxes as CSV.

    Example: distsel detect faces.distsel photos/ --draw marked/ --out boxes.csv

    Example: distsel detect cars.xml test/ --truth test_boxes.csv
    """
    from distsel.io import staged
    from distsel.vision import list_pictures, read_boxes, score_detections

    limits = {
        "min_size": parse_size(min_size, "--min-size"),
        "max_size": parse_size(max_size, "--max-size"),
        "scale_factor": scale_factor,
        "step": step,
        "min_score": min_score,
        "min_neighbors": min_neighbors,
    }
    detector, names = _load(model), list(list_pictures(pictures))
    drawings = {} if draw is None else _drawing_paths(draw, names)
    if out is not None:
        check_file(out, filter(None, [model, truth, *names]), overwrite, None)
    if draw is not None:
        # Not among the pictures, where the next run would take drawings for photographs.
        spare_inputs(draw, pictures, None)
    for path in drawings.values():
        check_file(str(path), [], overwrite, None)
    true_boxes = None if truth is None else _match(read_boxes(truth), names, truth)
    with cluster(workers, scheduler), working("Detecting"):
        options = {name: value for name, value in limits.items() if value is not None}
        found = detector.detect_all(pictures, merge=merge, **options)

    rows = [
        (name, *map(int, box), round(score, 4))
        for name, boxes in found.items()
        for *box, score in boxes.tolist()
    ]
    say(f"Found {len(rows):,} objects in {len(found):,} pictures.")
    result: dict[str, Any] = {"boxes": [dict(zip(_COLUMNS, row, strict=True)) for row in rows]}
    if true_boxes is not None:
        scores = score_detections(found, true_boxes, iou)
        result |= scores._asdict()
        say(
            f"Of {scores.n_objects:,} true objects: precision {scores.precision:.3f}, recall"
            f" {scores.recall:.3f}, average precision {scores.average_precision:.3f}."
        )
    _draw(found, drawings)
    if out is not None:
        with staged(out, overwrite=overwrite) as draft:
            if as_json or out.lower().endswith(".json"):
                Path(draft).write_text(json.dumps(result, indent=2))
            else:
                write_csv(draft, _COLUMNS, rows, None)
    elif as_json:
        print_json(result)
    else:
        print_csv(_COLUMNS, rows)


def _load(path: str) -> Any:
    from distsel.model_files import load_model
    from distsel.vision import CascadeDetector

    model = CascadeDetector.from_opencv(path) if is_opencv_file(path) else load_model(path)
    if not isinstance(model, CascadeDetector):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a detector.")
    return model


def _drawing_paths(folder: str, names: list[str]) -> dict[str, Path]:
    """Each picture's path below the folder that all share, as a PNG."""
    paths = [Path(os.path.abspath(name)) for name in names]
    root = os.path.commonpath([path.parent for path in paths])
    targets = [Path(folder, path.relative_to(root)) for path in paths]
    renamed = [target.with_suffix(".png") for target in targets]
    if len(set(renamed)) < len(set(targets)):
        renamed = [target.with_name(f"{target.name}.png") for target in targets]
    return dict(zip(names, renamed, strict=True))


def _draw(found: dict[str, Any], drawings: dict[str, Path]) -> None:
    from distsel.io import staged
    from distsel.vision import draw_boxes

    for name, path in drawings.items():
        with staged(path, overwrite=True) as draft:
            draw_boxes(name, found[name]).save(draft, "PNG", compress_level=1)


def _match(boxes: dict[str, Any], names: Iterable[str], table: str) -> dict[str, Any]:
    """Give each picture the boxes of the longest entry with which its path ends."""
    entries = {Path(entry).parts: entry for entry in boxes}
    taken: dict[str, str] = {}
    for name in names:
        parts = Path(name).absolute().parts
        endings = [Path(name).parts, *(parts[start:] for start in range(len(parts)))]
        if entry := next((entries[ending] for ending in endings if ending in entries), None):
            if entry in taken:
                raise ValueError(f"{entry} in {table} could be {taken[entry]} or {name}.")
            taken[entry] = name
    if boxes and not taken:
        raise ValueError(f"{table} names none of these pictures, but such as {next(iter(boxes))}.")
    return {name: boxes[entry] for entry, name in taken.items()}
