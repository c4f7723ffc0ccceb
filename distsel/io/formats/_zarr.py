"""Read zarr stores, our own and anybody else's. docs/formats.md describes ours."""

from __future__ import annotations

from typing import Any

import zarr
from zarr.storage import FsspecStore, LocalStore

from distsel.data import (
    VARIANT_FIELDS,
    ColumnSource,
    PackedAsRead,
    StoreError,
    ZarrCalls,
    as_matrix,
    as_vector,
    make_variants,
    packed_length,
    pinned,
    survival_labels,
)
from distsel.io._contents import Contents, Options, oriented
from distsel.io._labels import labelled_contents
from distsel.io._location import Location
from distsel.io.formats._anndata import is_anndata, matrix_source, read_anndata
from distsel.io.formats._genotypes import read_vcf_zarr

FORMAT_VERSION = 3
MARKER = "distsel"
_BESIDE = ("labels", "feature_names", "sample_ids")
# The errors that mean that a file is absent. In a zip archive, fsspec may raise a KeyError.
_NO_FILE = (FileNotFoundError, IsADirectoryError, NotADirectoryError, KeyError)


def zarr_store(location: Location, *, read_only: bool) -> Any:
    """A local path is absolute, for the workers' sake."""
    if location.local:
        return LocalStore(location.path, read_only=read_only)
    return FsspecStore.from_url(
        location.url, location.storage_options, read_only=read_only, allowed_exceptions=_NO_FILE
    )


def read_zarr(location: Location, options: Options) -> Contents:
    try:
        store = zarr_store(location, read_only=True)
        try:
            node = zarr.open(store, mode="r")
        except ValueError:
            # The consolidated metadata may describe an array that we never need, and zarr lacks.
            node = zarr.open_group(store, mode="r", use_consolidated=False)
    except FileNotFoundError:
        raise FileNotFoundError(
            f"There is no file or zarr store at {location}, or its writer did not finish."
        ) from None
    contents = read_node(node, options)
    if location.url.startswith("memory://"):
        contents.matrix.source.portable = False
    return contents


def read_node(node: Any, options: Options) -> Contents:
    """The matrix in a zarr array or group, with any labels and names that lie beside it."""
    array, about = options.array, {}
    if isinstance(node, zarr.Array):
        if array is not None:
            raise ValueError(f"array={array!r} was given, but the store is a single array.")
        return Contents(oriented(as_matrix(node).source, options))
    if MARKER in node.attrs and array in (None, "X"):
        node, source = _open_ours(node)
        about = node.attrs[MARKER]
        names = [name for name in about["members"] if name not in ("X", "calls")]
    elif array in (None, "call_genotype") and "call_genotype" in node:
        return read_vcf_zarr(node)
    elif is_anndata(node):
        return read_anndata(pinned(node), options)
    else:
        source = as_matrix(_only_matrix(node, array)).source
        names = [*_BESIDE, *map(str, options.sample_columns)]
    beside = {name: as_vector(v) for name in names if isinstance(v := node.get(name), zarr.Array)}
    return _with_vectors(source, beside, about, options)


def _with_vectors(
    source: ColumnSource, beside: dict[str, Any], about: dict[str, Any], options: Options
) -> Contents:
    """Give a matrix its names, variants and labels. `about` is empty unless the store is ours."""
    features, samples = beside.pop("feature_names", None), beside.pop("sample_ids", None)
    matrix = oriented(source, options, features, samples)
    if "family_ids" in beside:
        matrix.family_ids = beside["family"] = beside.pop("family_ids")
    if about and "counts" in beside:
        marks = beside.pop("counts")
        matrix.counts = None if options.features_in_rows else marks
    if "variant_position" in beside:
        matrix.variants = make_variants(*(beside.pop(f"variant_{name}") for name in VARIANT_FIELDS))
    for vector in beside.values():
        if vector.dtype == object:
            vector[vector == ""] = None
    labels = beside.get("labels")
    if about and "event" in beside:
        labels = survival_labels(beside["event"], beside["time"])
    return labelled_contents(matrix, beside, labels, about.get("labels_are_classes", False))


def _open_ours(group: Any) -> tuple[Any, Any]:
    """The group, pinned so that a lost or changed chunk is an error, and its matrix."""
    group = pinned(group, complete=True)
    about = group.attrs[MARKER]
    if about["format"] > FORMAT_VERSION:
        raise ValueError(
            f"This store has format {about['format']}, and this distsel reads up to format"
            f" {FORMAT_VERSION}. Upgrade distsel."
        )
    if lost := [name for name in about["members"] if name not in group]:
        raise StoreError(f"The store is damaged: its array {lost[0]!r} is missing.")
    source: Any
    if "calls" in about["members"]:
        calls = group["calls"]
        n_rows = calls.attrs.get("n_samples", 0)
        if packed_length(n_rows) != calls.shape[1]:
            raise StoreError("The store is damaged: its calls do not fit its number of samples.")
        source = ZarrCalls(calls, n_rows)
    else:
        # Our matrix is laid out as AnnData's.
        source = matrix_source(group["X"])
        source.missing = about["missing"]
        source = PackedAsRead.if_possible(source)
    source.n_missing = about.get("missing_cells")
    return group, source


def _only_matrix(group: Any, array: str | None) -> Any:
    if array is not None and isinstance(named := group.get(array), zarr.Array):
        return named
    found = {
        name: member
        for name, member in group.members(max_depth=None)
        if isinstance(member, zarr.Array) and member.ndim == 2
    }
    if array is None and (len(found) == 1 or "X" in found):
        return found["X" if "X" in found else next(iter(found))]
    problem = "no single matrix" if array is None else f"no array {array!r}"
    raise ValueError(
        f"The zarr group has {problem}. Its two-dimensional arrays are {sorted(found)}:"
        " name one with array= or --array."
    )
