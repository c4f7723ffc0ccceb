"""Tables whose columns have types: Parquet files and pandas DataFrames."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from distsel._messages import some
from distsel.data import compact, holds_numbers, index_ids, may_be_row_numbers
from distsel.io._contents import Contents, Options
from distsel.io._labels import is_categorical
from distsel.io._location import Location, parsing
from distsel.io.tables._numbers import as_cells
from distsel.io.tables._roles import assign_roles, id_like, label_like
from distsel.io.tables._table import assemble, parse, refuse_hidden_ids, text_columns_error

_BATCH_CELLS = 2**22
# Each column of a batch has a fixed cost, so a wide table is read in larger ones.
_FEWEST_BATCH_ROWS = 256
_UNBUFFERED_BYTES = 2**28


def read_parquet(location: Location, options: Options) -> Contents:
    return _read_frames(_parquet_frames(location), options)


def read_parquet_cells(location: Location) -> tuple[list[str], list[np.ndarray]]:
    """The names and cells of a small table, with its index unless that only counts the rows."""
    frame = pd.concat(_parquet_frames(location))
    if not frame.index.equals(pd.RangeIndex(len(frame))) or frame.index.name:
        frame = frame.reset_index(names=_level_names(frame), allow_duplicates=True)
    return list(map(str, frame.columns)), [as_cells(column) for _, column in frame.items()]


def _parquet_frames(location: Location) -> Iterator[pd.DataFrame]:
    """Batches of a file, or of a folder's files, where a path such as site=Rome is a column too."""
    from pyarrow import OSFile
    from pyarrow.parquet import ParquetFile

    names = location.members() if location.fs.isdir(location.path) else [""]
    for name in (name for name in names if not re.search(r"(^|/)[._][^=/]*$", name)):
        part, top = location.inside(name) if name else location, 0
        # Each column has its own buffer. With none, a whole row group is read at once.
        buffer = 2**16 if (part.fs.size(part.path) or np.inf) > _UNBUFFERED_BYTES else 0
        # Arrow's threads can read its own kind of file at once, but a Python file only in turn.
        with OSFile(part.path) if part.in_place else part.open() as file, parsing("Parquet"):
            parquet = ParquetFile(file, buffer_size=buffer, pre_buffer=False)
            # pandas stores evenly spaced IDs only as a description.
            index = ((parquet.schema_arrow.pandas_metadata or {}).get("index_columns") or [{}])[0]
            for batch in parquet.iter_batches(_batch_rows(parquet.metadata.num_columns)):
                frame = batch.to_pandas()
                if isinstance(index, dict):
                    rows = pd.RangeIndex(top, top + len(frame), name=index.get("name"))
                    top += len(frame)
                    frame.index = index.get("start", 0) + index.get("step", 1) * rows
                yield frame.assign(**dict(_partition_keys(name)))


def _partition_keys(path: str) -> Iterator[tuple[str, Any]]:
    for key, text in re.findall(r"([^/=]+)=([^/]*)/", path):
        value = int(text) if re.fullmatch(r"0|-?[1-9]\d*", text) else unquote(text)
        yield unquote(key), None if text == "__HIVE_DEFAULT_PARTITION__" else value


def is_table(frame: pd.DataFrame, options: Options) -> bool:
    """Whether some columns are no features. If all are, the frame is used without a copy."""
    names = [name for name in frame.columns.tolist() if isinstance(name, str)]
    named = options.id or options.drop or options.keep or options.sample_columns
    return bool(named or label_like(names) or (options.id is None and any(map(id_like, names))))


def read_frame(frame: pd.DataFrame, options: Options) -> Contents:
    step = _batch_rows(frame.shape[1])
    return _read_frames((frame.iloc[i : i + step] for i in range(0, len(frame), step)), options)


def _batch_rows(width: int) -> int:
    return max(_BATCH_CELLS // max(width, 1), _FEWEST_BATCH_ROWS)


def _level_names(frame: pd.DataFrame) -> list[str]:
    return ["" if name is None or name in frame else str(name) for name in frame.index.names]


def _read_frames(frames: Iterator[pd.DataFrame], options: Options) -> Contents:
    if (first := next(frames, None)) is None:
        raise ValueError("There are no rows of data.")

    indexes: list[pd.Index] = []

    def holds_names(j: int) -> bool:
        column = first.iloc[:, j]
        is_text = pd.api.types.infer_dtype(column) in ("string", "bytes")
        return is_text and bool(options.features_in_rows or column.is_unique)

    def rows(frame: pd.DataFrame) -> _FrameRows:
        if not frame.columns.equals(first.columns):
            if differing := set(frame.columns) ^ set(first.columns):
                raise ValueError(f"Only some of its files have the columns {some(differing)}.")
            frame = frame[first.columns]
        indexes.append(frame.index)
        return _FrameRows(frame)

    # The levels of the index follow the columns, so that options can name them.
    names, width = [*map(str, first.columns.tolist()), *_level_names(first)], first.shape[1]
    id = None if may_be_row_numbers(first.index) else width
    roles = assign_roles(names, len(names), options, holds_names, range(width, len(names)), id)
    parsed = (parse(rows(f), _FrameRows.numbers, roles, options) for f in chain([first], frames))
    contents = assemble(parsed, names, roles, options)
    refuse_hidden_ids(contents, names, roles, options)
    kept = {name: first.iloc[:, j] for name, j in roles.kept.items() if j < width}
    contents.categorical = {name for name, column in kept.items() if is_categorical(column)}
    # Row numbers serve only where no column has IDs, and not if each file has its own.
    if roles.id in (None, width) and options.id is None and not contents.features_in_rows:
        index = indexes[0].append(indexes[1:])
        if index.is_unique or id is not None:
            contents.matrix.sample_ids, contents.matrix.family_ids = index_ids(index)
    return contents


@dataclass(frozen=True)
class _FrameRows:
    frame: pd.DataFrame

    def __len__(self) -> int:
        return len(self.frame)

    def column(self, column: int) -> list[Any]:
        if (level := column - self.frame.shape[1]) >= 0:
            return self.frame.index.get_level_values(level).tolist()
        return self.frame.iloc[:, column].tolist()

    def row(self, row: int) -> list[Any]:
        return self.frame.iloc[row].tolist()

    def __getitem__(self, rows: np.ndarray) -> _FrameRows:
        return _FrameRows(self.frame.iloc[rows])

    def numbers(self, columns: np.ndarray) -> np.ndarray:
        part = self.frame.iloc[:, compact(columns)]
        dtypes = set(part.dtypes.tolist())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return part.to_numpy(np.result_type(*dtypes))
        others = (j for j, dtype in enumerate(part.dtypes) if dtype.kind not in "biuf")
        if text := [j for j in others if not holds_numbers(part.iloc[:, j])]:
            titles = [str(part.columns[j]) for j in text]
            raise text_columns_error(titles, f"the first has type {part.dtypes.iloc[text[0]]}")
        return part.to_numpy(np.float64, na_value=np.nan)
