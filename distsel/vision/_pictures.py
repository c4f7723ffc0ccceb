"""Find, read and draw on pictures, and read tables of boxes."""

from __future__ import annotations

import csv
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from numbers import Number
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from distsel.vision._lists import is_info, locate, read_entries, read_info
from distsel.vision._merging import as_boxes

try:
    from PIL import ExifTags, Image
except ImportError as error:
    raise ImportError("Pictures need Pillow: pip install 'distsel[vision]'.") from error

_SUFFIXES = ".avif .bmp .gif .jfif .jp2 .jpe .jpeg .jpg .pbm .pgm .png .pnm .ppm .tif .tiff .webp"
# What puts a picture upright, for each EXIF orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_BOX_COLUMNS = (("image",), ("x",), ("y",), ("w", "width"), ("h", "height"))


def list_pictures(pictures: Any) -> dict[Any, Any]:
    """Name the pictures of a folder, or of a sequence of arrays, files, folders and lists.

    A file is named by its path, and an array by its position. Folders are searched in depth, and
    their hidden files and files that are not pictures by their suffix are skipped. A list is a
    text file with a path on each line, such as OpenCV's bg.txt.
    """
    # No window is as narrow as three pixels, so those are colours.
    is_one = isinstance(pictures, np.ndarray) and pictures.shape[2:] in ((), (3,))
    if isinstance(pictures, Image.Image) or (is_one and pictures.ndim > 1):
        raise ValueError("Expected several pictures, but got one. Put it in a list.")
    named: dict[Any, Any] = {}
    for position, item in enumerate([pictures] if is_path(pictures) else pictures):
        if isinstance(item, Number | np.bool_):
            raise ValueError(
                f"Expected pictures, but got the number {item}. A detector takes no labels: it"
                " learns from pictures of the object, and from pictures without it."
            )
        if not is_path(item):
            named[position] = item
        elif (path := Path(item).expanduser()).is_dir():
            named |= {str(file): file.absolute() for file in _in_folder(path)}
        elif _is_list(path):
            named |= {str(file): file.absolute() for file in _listed(path)}
        elif path.exists():
            named[str(path)] = path.absolute()
        else:
            raise FileNotFoundError(f"There is no picture or folder {path}.")
    if not named:
        raise ValueError("No pictures were given.")
    return named


def _in_folder(path: Path) -> list[Path]:
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in _SUFFIXES.split()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and file.is_file()
    ]
    if not files:
        raise ValueError(f"The folder {path} holds no pictures ({_SUFFIXES}).")
    return files


def is_path(value: Any) -> bool:
    return isinstance(value, str | PathLike)


def _is_picture(path: Path) -> bool:
    """By its suffix, or else by its first bytes."""
    if path.suffix.lower() in _SUFFIXES.split():
        return True
    try:
        with _opened(path):
            return True
    except ValueError:
        return False


def _is_list(path: Path) -> bool:
    """Lists go by many suffixes, and by none, so any file that is no picture is taken for one."""
    return path.is_file() and not _is_picture(path)


def holds_boxes(value: Any) -> bool:
    """Whether this is a file for `read_boxes`, and not a picture or a list of pictures."""
    if not is_path(value):
        return False
    if (path := Path(value).expanduser()).suffix.lower() == ".csv":
        return True
    return _is_list(path) and any(entry.numbers for entry in read_entries(path))


def _listed(path: Path) -> list[Path]:
    entries = read_entries(path)
    if boxed := next((entry for entry in entries if len(entry.numbers) > 4), None):
        raise ValueError(f"{path} should list only pictures, but line {boxed.line} has boxes.")
    # What `ls`, `dir` or `find` wrote also names folders, Thumbs.db and the list itself.
    files = [
        file
        for file in locate(entries, path)
        if not file.name.startswith(".") and file.is_file() and _is_picture(file)
    ]
    if not files:
        raise ValueError(f"{path} is not a picture, and lists none.")
    return files


@contextmanager
def _opened(path: Any) -> Iterator[Image.Image]:
    try:
        # Given a name, Pillow maps a plain TIFF into memory, and garbles it if it is rotated.
        with open(path, "rb") as file, Image.open(file) as image:
            # Pillow goes by content, not by suffix, and would hand this to Ghostscript to run.
            if image.format == "EPS":
                raise ValueError("it is a PostScript program")
            yield image
    except Image.UnidentifiedImageError:
        raise ValueError(f"{path} is not a picture, or is damaged.") from None
    except IsADirectoryError:
        raise ValueError(f"{path} is a folder, not one picture. Use detect_all.") from None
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
    return _eight_bits(picture, "L")


def _eight_bits(picture: Any, mode: str) -> np.ndarray:
    """Upright pixels in Pillow's mode "L" or "RGB". Grey arrays stay grey."""
    if is_path(picture):
        with _opened(picture) as image:
            return _eight_bits(image, mode)
    if isinstance(picture, Image.Image):
        picture = _upright(picture)
        if picture.mode != "F" and not picture.mode.startswith("I"):
            # Straight from other modes, Pillow warns of transparency, or has no conversion.
            picture = picture if picture.mode in ("L", "RGB") else picture.convert("RGBA")
            return np.asarray(picture if picture.mode == mode else picture.convert(mode))
    pixels = _scaled(picture)
    return pixels if pixels.ndim == 2 else _eight_bits(Image.fromarray(pixels), mode)


def _upright(image: Image.Image) -> Image.Image:
    """Pillow's `exif_transpose` also rewrites the other tags, and fails on some cameras' own."""
    # A TIFF turns itself as it loads, and then has no orientation.
    image.load()
    with suppress(SyntaxError, struct.error):
        if (turn := _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))) is not None:
            return image.transpose(turn)
    return image


def _scaled(picture: Any) -> np.ndarray:
    """An array of any range as 8-bit grey or RGB."""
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
    from PIL import ImageDraw

    image = Image.fromarray(_eight_bits(picture, "RGB")).convert("RGB")
    pen, line = ImageDraw.Draw(image), max(image.size) // 500 + 1
    for x, y, width, height, *score in as_boxes(boxes).tolist():
        pen.rectangle((x, y, x + width, y + height), outline="lime", width=line)
        if score:
            pen.text((x + 2 * line, y + line), f"{score[0]:.0f}", fill="lime")
    return image


def read_boxes(path: str | PathLike[str]) -> dict[str, np.ndarray]:
    """Each picture's boxes, by the name that the file gives it.

    The file is a CSV with the columns image, x, y, w (or width) and h, or else OpenCV's info.dat.
    """
    if is_info(Path(path).expanduser()):
        return read_info(Path(path).expanduser())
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
