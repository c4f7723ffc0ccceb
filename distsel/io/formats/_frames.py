"""Tables whose columns have types: Parquet files and pandas DataFrames."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from distsel.data import compact, holds_numbers
from distsel.io._contents import Contents, Options
from distsel.io._location import Location, parsing
from distsel.io.tables._roles import assign_roles
from distsel.io.tables._table import assemble, parse, text_columns_error

_BATCH_CELLS = 2**22
# Each column of a batch has a fixed cost, so a wide table is read in larger ones.
_FEWEST_BATCH_ROWS = 256
_UNBUFFERED_BYTES = 2**28


def read_parquet(location: Location, options: Options) -> Contents:
    from pyarrow import OSFile
    from pyarrow.parquet import ParquetFile

    def frames(parquet: Any) -> Iterator[pd.DataFrame]:
        rows = max(_BATCH_CELLS // len(schema), _FEWEST_BATCH_ROWS)
        with parsing("Parquet"):
            for batch in parquet.iter_batches(rows):
                yield batch.replace_schema_metadata().to_pandas()

    # Arrow's threads would take turns at a Python file.
    with OSFile(location.path) if location.in_place else location.open() as file:
        with parsing("Parquet"):
            # Each column has its own buffer. With none, a whole row group is read at once.
            buffer = 2**16 if location.unpacked_size() > _UNBUFFERED_BYTES else 0
            parquet = ParquetFile(file, buffer_size=buffer, pre_buffer=False)
            schema = parquet.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        stored = [name for name in index if isinstance(name, str)]
        if stored and options.id is None:
            options = replace(options, id=stored[0])
        return _read_frames(frames(parquet), options)


def read_frame(frame: pd.DataFrame, options: Options) -> Contents:
    if not isinstance(frame.index, pd.RangeIndex) and options.id is None:
        options = replace(options, id="__index_level_0__")
        frame = pd.concat([frame.index.to_series(name=options.id), frame], axis=1)
    rows = max(_BATCH_CELLS // frame.shape[1], _FEWEST_BATCH_ROWS)
    return _read_frames((frame.iloc[i : i + rows] for i in range(0, len(frame), rows)), options)


def _read_frames(frames: Iterator[pd.DataFrame], options: Options) -> Contents:
    if (first := next(frames, None)) is None:
        raise ValueError("There are no rows of data.")

    def holds_names(j: int) -> bool:
        column = first.iloc[:, j]
        return pd.api.types.is_string_dtype(column) and (
            options.features_in_rows or column.is_unique
        )

    names = list(map(str, first.columns.tolist()))
    roles = assign_roles(names, len(names), options, holds_names)
    pieces = (parse(_FrameRows(frame), roles, options) for frame in chain([first], frames))
    return assemble(pieces, names, roles, options)


@dataclass(frozen=True)
class _FrameRows:
    frame: pd.DataFrame

    def __len__(self) -> int:
        return len(self.frame)

    def column(self, column: int) -> list[Any]:
        return self.frame.iloc[:, column].tolist()

    def row(self, row: int) -> list[Any]:
        return self.frame.iloc[row].tolist()

    def numbers(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        part = self.frame.iloc[:, compact(columns)]
        part = part if len(rows) == len(part) else part.iloc[rows]
        dtypes = set(part.dtypes.tolist())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return part.to_numpy(np.result_type(*dtypes))
        others = (j for j, dtype in enumerate(part.dtypes) if dtype.kind not in "biuf")
        if text := [j for j in others if not _holds_numbers(part.iloc[:, j])]:
            titles = [str(part.columns[j]) for j in text]
            raise text_columns_error(titles, f"the first has type {part.dtypes.iloc[text[0]]}")
        return part.to_numpy(np.float64, na_value=np.nan)


def _holds_numbers(column: pd.Series) -> bool:
    return column.dtype.kind not in "mMc" and holds_numbers(column)
