"""`distsel convert`."""

from __future__ import annotations

import sys
from enum import StrEnum
from typing import Annotated

import typer

from distsel.cli._data import Data, Reader, reads_data
from distsel.cli._destination import Overwrite, protect_inputs
from distsel.cli._filters import Geno, Mac, Maf
from distsel.cli._output import AsJson, print_json, printable
from distsel.cli._summary import summarize


class Dtype(StrEnum):
    smallest = "smallest"
    float32 = "float32"
    float64 = "float64"


@reads_data
def convert(
    reader: Reader,
    data: Data,
    store: Annotated[str, typer.Argument(metavar="STORE", help="The zarr store to write.")],
    dtype: Annotated[
        Dtype, typer.Option(help="'smallest' loses nothing. 'float32' rounds to seven digits.")
    ] = Dtype.smallest,
    geno: Geno = None,
    maf: Maf = None,
    mac: Mac = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write data as a zarr store that is chunked for fast passes.

    Example: distsel convert patients.csv patients.zarr --label diagnosis

    Example: distsel convert genes.tsv.gz genes.zarr --features-in-rows --labels classes.csv
    """
    from distsel.io import Location, check_store_path, write_matrix

    protect_inputs(store, reader.inputs(data), reader.storage_options)
    check_store_path(store, overwrite, reader.storage_options)
    limits = {"geno": geno, "maf": maf, "mac": mac}
    written = write_matrix(
        store,
        reader.filter_variants(reader.read(data), limits, unlabelled=True).matrix,
        dtype=dtype.value,
        overwrite=overwrite,
        storage_options=reader.storage_options,
        verbose=sys.stderr.isatty(),
    )
    name = str(Location(store, reader.storage_options))
    if as_json:
        print_json({"store": name, **summarize(written), **reader.filters_as_json()})
    else:
        print(printable(f"Wrote {name} ({'sparse ' * written.source.sparse}{written.dtype})."))
