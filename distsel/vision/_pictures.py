"""Find, read and draw on pictures, and read tables of boxes."""

from __future__ import annotations

import csv
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from distsel.vision._merging import as_boxes

try:
    from PIL import Image, ImageDraw, ImageOps
except ImportError as error:
    raise ImportError("Pictures need Pillow: pip install 'distsel[vision]'.") from error

_SUFFIXES = {
    f".{suffix}"
    for suffix in "avif bmp gif jfif jp2 jpe jpeg jpg pbm pgm png pnm ppm tif tiff webp".split()  # noqa: SIM905
}
_BOX_COLUMNS = (("image",), ("x",), ("y",), ("w", "width"), ("h", "height"))


def list_pictures(pictures: Any) -> dict[Any, Any]:
    """Name the pictures of a folder, or of a sequence of arrays, files and folders.

    A file is named by its path, and an array by its position. Folders are searched in depth, and
    their hidden files and files that are not pictures by their suffix are skipped.
    """
    if isinstance(pictures, np.ndarray) and pictures.ndim == 2:
        raise ValueError("Expected several pictures, but got one. Put it in a list.")
    named: dict[Any, Any] = {}
    for position, item in enumerate([pictures] if is_path(pictures) else pictures):
        if not is_path(item):
            named[position] = item
        elif (path := Path(item).expanduser()).is_dir():
            files = [
                file
                for file in sorted(path.rglob("*"))
                if file.suffix.lower() in _SUFFIXES
                and not any(part.startswith(".") for part in file.relative_to(path).parts)
                and file.is_file()
            ]
            if not files:
                raise ValueError(f"The folder {path} holds no pictures.")
            named |= {str(file): file.absolute() for file in files}
        elif path.exists():
            named[str(path)] = path.absolute()
        else:
            raise FileNotFoundError(f"There is no picture or folder {path}.")
    if not named:
        raise ValueError("No pictures were given.")
    return named


def is_path(value: Any) -> bool:
    return isinstance(value, str | PathLike)


@contextmanager
def _opened(path: Any) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        if isinstance(error, FileNotFoundError | PermissionError):
            raise
        raise ValueError(f"Cannot read the picture {path}: {error}") from None


def count_pixels(picture: Any) -> int:
    """A picture's width times its height, without decoding it."""
    if not is_path(picture):
        return int(np.prod(np.shape(picture)[:2]))
    with _opened(picture) as image:
        return image.width * image.height


def read_picture(picture: Any) -> np.ndarray:
    """A file, a Pillow image or an array as upright 8-bit grey pixels.

    Arrays are grey, RGB or RGBA, and alpha is ignored. Floats run from 0 to 1, and uint16 to 65535.
    """
    pixels = _eight_bits(picture)
    return pixels if pixels.ndim == 2 else np.asarray(Image.fromarray(pixels).convert("L"))


def _eight_bits(picture: Any) -> np.ndarray:
    """Grey or RGB."""
    if is_path(picture):
        with _opened(picture) as image:
            return _eight_bits(image)
    if isinstance(picture, Image.Image):
        picture = ImageOps.exif_transpose(picture)
        if picture.mode not in ("L", "RGB", "F") and not picture.mode.startswith("I"):
            picture = picture.convert("RGBA")
    pixels = np.asarray(picture)
    if pixels.ndim == 3 and 1 <= pixels.shape[2] <= 4:
        pixels = pixels[:, :, :3] if pixels.shape[2] >= 3 else pixels[:, :, 0]
    elif pixels.ndim != 2:
        raise ValueError(
            f"A picture is height x width, with up to four channels last, not shape {pixels.shape}."
        )
    if pixels.dtype.kind not in "biuf" or pixels.size == 0:
        raise ValueError(f"A picture must hold numbers, not {pixels.size} of {pixels.dtype}.")
    if pixels.dtype == np.uint8:
        return pixels
    low, high = float(pixels.min()), float(pixels.max())
    # Resampling overshoots a little, so a range need not be met exactly.
    if pixels.dtype.kind in "bf" and high < 2:
        white = 1
    else:
        white = 65535 if pixels.dtype.str[1:] == "u2" or high >= 512 else 255
    if not -white / 2 < low <= high < 2 * white:
        raise ValueError(f"A picture's values must lie in 0 to {white}, not {low:g} to {high:g}.")
    return np.rint(pixels * np.float32(255 / white)).clip(0, 255).astype(np.uint8)


def draw_boxes(picture: Any, boxes: Any) -> Image.Image:
    """An upright colour copy of a picture, with the boxes and any scores drawn on it."""
    image = Image.fromarray(_eight_bits(picture)).convert("RGB")
    pen, line = ImageDraw.Draw(image), max(image.size) // 500 + 1
    for x, y, width, height, *score in as_boxes(boxes).tolist():
        pen.rectangle((x, y, x + width, y + height), outline="lime", width=line)
        if score:
            pen.text((x + 2 * line, y + line), f"{score[0]:.0f}", fill="lime")
    return image


def read_boxes(path: str | PathLike[str]) -> dict[str, np.ndarray]:
    """Each picture's boxes, from a CSV with the columns image, x, y, w (or width) and h."""
    boxes: dict[str, list[np.ndarray]] = defaultdict(list)
    with Path(path).expanduser().open(newline="", encoding="utf-8-sig") as file:
        rows = csv.reader(file)
        header = [cell.strip().lower() for cell in next(rows, [])]
        places = [header.index(name) for names in _BOX_COLUMNS for name in names if name in header]
        if len(places) != len(_BOX_COLUMNS):
            raise ValueError(f"{path} needs the columns image, x, y, w and h, but has {header}.")
        for row in filter(any, rows):
            try:
                name, *numbers = (row[place].strip() for place in places)
                boxes[name].append(as_boxes([numbers])[0])
            except (IndexError, ValueError):
                raise ValueError(f"Line {rows.line_num} of {path} is not a box: {row}.") from None
    return {name: np.array(found) for name, found in boxes.items()}
