"""`distsel train-detector`."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated

import typer

from distsel.cli._cluster import Scheduler, Workers, cluster
from distsel.cli._destination import Overwrite, check_file
from distsel.cli._model import is_opencv_file
from distsel.cli._output import AsJson, print_json, print_table, say
from distsel.cli.fit import Settings, configured


class Features(StrEnum):
    haar = "haar"
    channels = "channels"


def parse_size(text: str | None, option: str) -> tuple[int, int] | None:
    if text is None:
        return None
    width, _, height = text.lower().partition("x")
    if not (width.isdecimal() and height.isdecimal()):
        raise typer.BadParameter(f"{option} takes WIDTHxHEIGHT, such as 24x24, not {text!r}")
    return int(width), int(height)


def train_detector(
    positives: Annotated[
        str, typer.Argument(help="A folder of crops (of pictures, with --boxes), or an info.dat.")
    ],
    backgrounds: Annotated[
        list[str], typer.Argument(help="Pictures without the object: folders, or a bg.txt.")
    ],
    out: Annotated[
        str, typer.Option(metavar="MODEL", help="The file to write. A .xml is in OpenCV's format.")
    ],
    boxes: Annotated[
        str | None, typer.Option(metavar="FILE", help="A CSV of image, x, y, w, h, or an info.dat.")
    ] = None,
    features: Annotated[
        Features, typer.Option(help="haar for faces and OpenCV, channels for people and cars.")
    ] = Features.haar,
    window: Annotated[
        str | None, typer.Option(metavar="WxH", help="The size of the smallest object to find.")
    ] = None,
    stages: Annotated[int | None, typer.Option(min=1, metavar="N", help="The most stages.")] = None,
    mirror: Annotated[
        bool | None, typer.Option(help="Add mirror images. By default, for a symmetric object.")
    ] = None,
    checkpoint: Annotated[
        str | None,
        typer.Option(
            "--checkpoint", "--checkpoint-dir", metavar="DIR", help="Save each stage, and resume."
        ),
    ] = None,
    settings: Settings = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Train an object detector, and save it for `distsel detect`.

    Example: distsel train-detector faces/ scenes/ --out faces.distsel

    Example: distsel train-detector photos/ scenes/ --boxes cars.csv --out cars.xml

    Example: distsel train-detector info.dat bg.txt --out cascade.xml
    """
    from distsel.model_files import save_model
    from distsel.vision import CascadeDetector

    check_file(out, filter(None, [positives, *backgrounds, boxes]), overwrite, None)
    detector = CascadeDetector(parse_size(window, "--window"), features.value)
    chosen = {"n_stages": stages, "mirror": mirror, "checkpoint_dir": checkpoint}
    detector.set_params(**{name: value for name, value in chosen.items() if value is not None})
    configured(detector, settings or [])
    if is_opencv_file(out) and detector.features != "haar":
        raise typer.BadParameter("OpenCV's .xml holds Haar features only")
    if is_opencv_file(out) and detector.soft is True:
        raise typer.BadParameter("OpenCV's .xml cannot hold a soft cascade")
    with cluster(workers, scheduler):
        detector.fit(positives, backgrounds, boxes)
    if not detector.stages_:
        raise ValueError(f"There is no detector to write: {detector.stop_reason_}.")
    if is_opencv_file(out):
        detector.to_opencv(out, overwrite=overwrite)
    else:
        save_model(detector, out, overwrite=overwrite)

    headers = ["stumps", "positives", "negatives", "detection_rate", "false_positive_rate"]
    rows = [
        (len(s.stumps), s.n_positives, s.n_negatives, s.detection_rate, s.false_positive_rate)
        for s in detector.stages_
    ]
    if as_json:
        table = [dict(zip(headers, row, strict=True)) for row in rows]
        about = {"model": out, "window": detector.window_, "stop_reason": detector.stop_reason_}
        print_json(about | {"stages": table})
        return
    print_table(["stage", *headers], [(number, *row) for number, row in enumerate(rows, 1)])
    width, height = detector.window_
    say(f"Wrote {out}: {len(rows)} stages at {width} x {height} ({detector.stop_reason_}).")
