"""The lists of opencv_traincascade: bg.txt, of pictures, and info.dat, of the boxes in them."""

from __future__ import annotations

import codecs
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from distsel.vision._merging import as_boxes

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class Entry(NamedTuple):
    """A line's number, the picture that it names, and the numbers that follow the name."""

    line: int
    name: str
    numbers: list[float]


def read_entries(path: Path) -> list[Entry]:
    """The lines that are neither blank nor comments. A name may have spaces, quoted or not."""
    content = path.read_bytes()
    if path.suffix.lower() == ".vec":
        raise ValueError(f"{path} is not read. Give the info.dat that it was made from.")
    # Windows PowerShell's > writes UTF-16.
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeError:
        raise ValueError(f"{path} is not a picture, nor a list that is saved as UTF-8.") from None
    # Files that were joined by Windows' `copy` end in Ctrl-Z.
    entries, lines = [], text.removesuffix("\x1a").splitlines()
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith("#"):
            continue
        words, count = line.split(), 0
        while count < len(words) - 1 and _NUMBER.fullmatch(words[-1 - count]):
            count += 1
        name, *numbers = line.rsplit(maxsplit=count)
        if name[0] == name[-1] and name[0] in "\"'":
            name = name[1:-1]
        entries.append(Entry(number, name.replace("\\", "/"), [float(word) for word in numbers]))
    return entries


def is_info(path: Path) -> bool:
    """Whether a file of boxes is an info.dat. The other kind is a CSV, with a header."""
    if path.suffix.lower() == ".csv" or not path.is_file():
        return False
    return any(first.numbers or "," not in first.name for first in read_entries(path)[:1])


def read_info(path: Path) -> dict[str, np.ndarray]:
    """The boxes of each name in an info.dat. A picture may have several lines."""
    boxes: dict[str, list[np.ndarray]] = defaultdict(list)
    for entry in read_entries(path):
        boxes[entry.name].append(_boxes(entry, path))
    return {name: np.concatenate(found) for name, found in boxes.items()}


def locate_info(path: Path, folder: Path) -> dict[Path, np.ndarray]:
    """The same by each picture's full path, without those that have no box."""
    boxes = read_info(path)
    entries = list({e.name: e for e in read_entries(path) if len(boxes[e.name])}.values())
    located: dict[Path, list[np.ndarray]] = defaultdict(list)
    for entry, file in zip(entries, locate(entries, path, folder), strict=True):
        located[file.absolute()].append(boxes[entry.name])
    return {file: np.concatenate(found) for file, found in located.items()}


def _boxes(entry: Entry, path: Path) -> np.ndarray:
    """In info.dat, a name is followed by a count, and by so many times x, y, width and height."""
    where, numbers = f"Line {entry.line} of {path}", entry.numbers[1:]
    if not entry.numbers:
        raise ValueError(
            f"{where} is not a picture, a count, and x y w h for each box: {entry.name[:200]!r}."
        )
    if len(numbers) != 4 * (count := entry.numbers[0]) or not count.is_integer():
        raise ValueError(
            f"{where} gives {count:g} as the number of boxes in {entry.name!r}, but then has"
            f" {len(numbers)} numbers. Each box takes four: x y w h."
        )
    try:
        return as_boxes(np.reshape(numbers, (-1, 4)))
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None


def locate(entries: Sequence[Entry], path: Path, folder: Path | None = None) -> list[Path]:
    """Where the listed files are. All relative names count from the same folder.

    OpenCV's programs differ on whether that is the list's folder or the current one. People who
    keep a list among its pictures mostly wrote it from the folder above.
    """
    above = Path(os.path.normpath(path.parent / ".."))
    names = [Path(os.path.expanduser(entry.name)) for entry in entries]
    best: list[bool] = []
    for base in folder or path.parent, path.parent, Path(), above:
        found = [os.path.exists(base / name) for name in names]
        if all(found):
            return [base / name for name in names]
        best = found if sum(found) >= sum(best) else best
    entry, others = entries[best.index(False)], best.count(False) - 1
    raise FileNotFoundError(
        f"Line {entry.line} of {path} names {entry.name[:200]!r}, which was not found"
        + (f" (nor were {others} more)" if others else "")
        + ". Give paths from the list's own folder, or from the current one."
    )
