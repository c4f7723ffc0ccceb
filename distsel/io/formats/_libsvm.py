"""LIBSVM text: a label, which some files leave out, and then index:value pairs."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from distsel.engine import RowBatch, Spool
from distsel.io._contents import Contents, Options, oriented
from distsel.io._location import read_line

MOST_FEATURES = 60_000_000

_BLOCK_CHARACTERS = 2**24
_UNLABELLED = re.compile(r"^(?=[ \t]*\d+:)", re.M)


def read_libsvm(file: IO[str], options: Options) -> Contents:
    """Features are named by their indices, so that files of different widths agree."""
    labels: list[np.ndarray] = []
    first = 1

    def batches() -> Iterator[RowBatch]:
        nonlocal first
        line, labelled = 1, None
        while text := file.read(_BLOCK_CHARACTERS) + read_line(file):
            if labelled is None:
                labelled = not _UNLABELLED.search(text)
            if not labelled:
                # Without labels, an empty line is a row of zeros.
                text = re.sub(r"^(?!#)", "nan ", text.rstrip("\n"), flags=re.M) + "\n"
            values, classes = _parse_block(text, line)
            line += text.count("\n")
            labels.append(classes)
            first = min(first, values.indices.min(initial=1))
            _check_width(values.shape[1])
            yield RowBatch(values)

    spool = Spool(batches())
    width = spool.shape[1]
    if options.n_features is not None:
        if options.n_features + first < width:
            raise ValueError(f"n_features is {options.n_features}, but index {width - 1} occurs.")
        width = options.n_features + first
    if needed := [int(name) for name in options.features or () if name.isdecimal()]:
        first, width = min(first, *needed), max(width, max(needed) + 1)
    _check_width(width)
    spool.shape = (spool.shape[0], width)
    source = spool.subset(columns=slice(first, width))
    contents = Contents(oriented(source, options, np.arange(first, width)))
    if not np.isnan(classes := np.concatenate(labels)).all():
        contents.columns, contents.label = {"label": classes}, "label"
    return contents


def _check_width(width: int) -> None:
    if width > MOST_FEATURES + 1:
        raise ValueError(f"Index {width - 1:,} is beyond the limit of {MOST_FEATURES:,} features.")


def _parse_block(text: str, first_line: int) -> Any:
    from sklearn.datasets import load_svmlight_file

    try:
        return load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except (ValueError, OverflowError) as error:
        lines = text.rstrip("\n").split("\n")
        if len(lines) == 1:
            raise ValueError(f"Line {first_line} is not LIBSVM text: {error}") from None
    # The library does not say where, so halve the text until one line is left.
    half = len(lines) // 2
    _parse_block("\n".join(lines[:half]), first_line)
    return _parse_block("\n".join(lines[half:]), first_line + half)
