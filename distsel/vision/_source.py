"""Rectangle features as a matrix that is never stored."""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from distsel.data import ALL, ColumnSource, FeatureMatrix, Index
from distsel.vision._features import (
    N_PLANES,
    Rectangles,
    Size,
    all_features,
    check_window,
    feature_names,
)
from distsel.vision._pictures import list_pictures, read_picture
from distsel.vision._planes import LEAST_CONTRAST, PADDING, Planes


def rectangle_features(patches: Any, kind: str = "haar") -> FeatureMatrix:
    """The rectangle features of equal-sized patches, as a lazy matrix that any estimator takes.

    Workers are sent the patches, and compute each block from integral images when it is read.

    Parameters
    ----------
    patches : array of shape (n, height, width), sequence of pictures, or folder
    kind : {"haar", "channels"}, default="haar"
        "haar" is the five upright patterns of Viola and Jones, divided by the patch's area and
        standard deviation. Where there would be over a million, they lie on a coarser grid.
        "channels" is sums of intensity, gradient magnitude and six gradient orientations, divided
        by the patch's total gradient magnitude.

    Examples
    --------
    >>> import numpy as np
    >>> X = rectangle_features(np.zeros((100, 24, 24), np.uint8))
    >>> X.shape, X.feature_names[0]
    ((100, 162336), 'edge_x 2x1 at (0, 0)')
    """
    if kind not in N_PLANES:
        raise ValueError(f"kind must be 'haar' or 'channels', not {kind!r}.")
    pictures = list_pictures(patches)
    pixels = [read_picture(picture) for picture in pictures.values()]
    for name, patch in zip(pictures, pixels, strict=True):
        if patch.shape != pixels[0].shape:
            raise ValueError(
                f"Patches must have one size, but {name} has shape {patch.shape}, and the first"
                f" has {pixels[0].shape}."
            )
    source = RectangleSource(np.stack(pixels), kind)
    return FeatureMatrix(
        source,
        feature_names=feature_names(kind, source.features),
        sample_ids=list(pictures) if isinstance(next(iter(pictures)), str) else None,
    )


class RectangleSource(ColumnSource):
    """These features of 8-bit patches, or else all of their kind. No values travel."""

    dtype = np.dtype(np.float32)
    block_bytes = 2**22

    def __init__(self, patches: np.ndarray, kind: str, features: Rectangles | None = None) -> None:
        self.patches, self.kind, self._chosen = patches, kind, features
        self.window = (patches.shape[2], patches.shape[1])
        check_window(self.window, "A patch")
        self.features = all_features(kind, self.window) if features is None else features
        self.shape = (len(patches), len(self.features))

    def __reduce__(self) -> tuple[Any, ...]:
        return RectangleSource, (self.patches, self.kind, self._chosen)

    @cached_property
    def _integrals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        used, corners = _corners(self.kind, self.window, self.features)
        return corners, *_integrate(self.patches, self.kind, used, 0.0)

    def read(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        from distsel._lanes import aligned_empty
        from distsel.vision._loops import fill_features

        if not isinstance(rows, slice):
            return RectangleSource(self.patches[rows], self.kind, self._chosen).read(ALL, columns)
        span, (corners, table, norms) = range(self.shape[0])[rows], self._integrals
        places = corners[columns].ravel() * np.int64(table.shape[1])
        weights = self.features.weights[columns]
        out = aligned_empty(len(weights) * len(span) + PADDING, np.float32)
        fill_features(table.reshape(-1), norms, span.start, len(span), places, weights, out)
        return out[:-PADDING].reshape(len(weights), len(span)).T


def has_contrast(patches: np.ndarray, kind: str) -> np.ndarray:
    """Which patches a scan would not reject as flat."""
    return _integrate(patches, kind, np.zeros(0, np.uint32), LEAST_CONTRAST[kind])[1][:-PADDING] > 0


@lru_cache(maxsize=2)
def _corners(kind: str, window: Size, features: Rectangles) -> tuple[np.ndarray, np.ndarray]:
    """The corners that any feature uses, and each feature's as positions among those."""
    planes = Planes.empty(kind, window, *window)
    corners = features.corners(N_PLANES[kind], planes.stride, planes.places)
    is_used, corners = np.bincount(corners) > 0, corners.reshape(-1, 12)
    return np.flatnonzero(is_used).astype(np.uint32), (is_used.cumsum(dtype=np.int32) - 1)[corners]


def _integrate(
    patches: np.ndarray, kind: str, used: np.ndarray, least_contrast: float
) -> tuple[np.ndarray, np.ndarray]:
    from distsel._lanes import aligned_empty
    from distsel.vision._loops import integrate_patches

    count, height, width = patches.shape
    # An odd number of cache lines, so that the rows do not crowd into a few cache sets.
    stride = ((count + PADDING) // 16 + 1 | 1) * 16
    table = aligned_empty(len(used) * stride, np.int32).reshape(-1, stride)
    norms = np.zeros(count + PADDING, np.float32)
    planes = Planes.empty(kind, (width, height), width, height)
    integrate_patches(patches.copy(), planes, least_contrast, used, table, norms)
    return table, norms
