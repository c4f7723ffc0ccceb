"""`distsel detect`."""

from __future__ import annotations

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from distsel.cli._cluster import Scheduler, Workers, cluster
from distsel.cli._destination import Overwrite, check_file, protect_inputs
from distsel.cli._model import find_model, is_opencv_file
from distsel.cli._output import AsJson, counted, print_csv, print_json, say, working, write_csv
from distsel.cli.train_detector import parse_size

_COLUMNS = ("image", "x", "y", "w", "h", "score")


def _option(metavar: str, text: str, default: str | bool = False) -> Any:
    return typer.Option(
        metavar=metavar, help=text, show_default=default, rich_help_panel="What to find"
    )


def detect(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A file from `train-detector`, or OpenCV's .xml.")
    ],
    pictures: Annotated[list[str], typer.Argument(help="Pictures, and folders or lists of them.")],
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
    scale_factor: Annotated[float | None, _option("X", "From one size to the next.", "1.1")] = None,
    step: Annotated[int | None, _option("N", "Pixels between windows, at their scale.")] = None,
    min_score: Annotated[float | None, _option("X", "Drop boxes with a lower score.")] = None,
    min_neighbors: Annotated[int | None, _option("N", "More windows a box needs.", "3")] = None,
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
    from distsel.io import atomic_output
    from distsel.vision import list_pictures, score_detections
    from distsel.vision._detection import Detection

    limits = {
        "min_size": parse_size(min_size, "--min-size"),
        "max_size": parse_size(max_size, "--max-size"),
        "scale_factor": scale_factor,
        "step": step,
        "min_score": min_score,
        "min_neighbors": min_neighbors,
    }
    options: dict[str, Any] = {name: value for name, value in limits.items() if value is not None}
    if not is_opencv_file(model):
        model = find_model(model, None, last=pictures[-1])
    detection = Detection(_load(model), merge=merge, **options)
    named = list_pictures(pictures)
    names = list(named)
    drawings = {} if draw is None else _drawing_paths(draw, names)
    if out is not None:
        check_file(out, filter(None, [model, truth, *names]), overwrite, None)
    if draw is not None:
        # Not among the pictures, where the next run would take drawings for photographs.
        protect_inputs(draw, [*pictures, *names], None)
    for path in drawings.values():
        check_file(str(path), [], overwrite, None)
    true_boxes = None if truth is None else _read_truth(truth, names)
    with (
        cluster(workers, scheduler) if workers or scheduler else nullcontext(),
        working("Detecting"),
    ):
        found = detection.run_all(named)

    rows = [
        (name, *map(int, box), round(score, 4))
        for name, boxes in found.items()
        for *box, score in boxes.tolist()
    ]
    say(f"Found {counted(len(rows), 'object')} in {counted(len(found), 'picture')}.")
    result: dict[str, Any] = {"boxes": [dict(zip(_COLUMNS, row, strict=True)) for row in rows]}
    if true_boxes is not None:
        scores = score_detections(found, true_boxes, iou)
        result |= scores._asdict()
        say(
            f"Of {counted(scores.n_objects, 'true object')}: precision {scores.precision:.3f},"
            f" recall {scores.recall:.3f}, average precision {scores.average_precision:.3f}."
        )
    if drawings:
        _draw(found, drawings)
    if out is not None:
        with atomic_output(out, overwrite=overwrite) as draft:
            if as_json or out.lower().endswith(".json"):
                Path(draft).write_text(json.dumps(result, indent=2))
            else:
                write_csv(draft, _COLUMNS, rows, None)
    elif as_json:
        print_json(result)
    else:
        print_csv(_COLUMNS, rows)


def _load(path: str) -> Any:
    """The cascade alone. Its estimator would bring scikit-learn, and treble a short run's time."""
    from distsel.model_files import load_attributes
    from distsel.vision._opencv import read_opencv

    if is_opencv_file(path):
        return read_opencv(path)
    name, attributes = load_attributes(path)
    if name != "CascadeDetector":
        raise ValueError(f"{path} holds a {name}, not a detector.")
    return attributes["cascade_"]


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
    from distsel.engine import local_threads
    from distsel.io import atomic_output
    from distsel.vision import draw_boxes

    def draw(name: str) -> None:
        with atomic_output(drawings[name], overwrite=True) as draft:
            draw_boxes(name, found[name]).save(draft, "PNG", compress_level=1)

    with ThreadPoolExecutor(local_threads()) as pool:
        list(pool.map(draw, drawings))


def _read_truth(table: str, names: list[str]) -> dict[str, Any]:
    from distsel.vision import read_boxes
    from distsel.vision._evaluation import match_truth

    boxes = read_boxes(table)
    if not (matched := match_truth(boxes, names)) and boxes:
        raise ValueError(f"{table} names none of these pictures, but such as {next(iter(boxes))}.")
    return matched
