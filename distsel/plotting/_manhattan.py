"""Each variant's significance along the genome."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel.identity import plain_chromosome
from distsel.plotting._axes import GREY, ORANGE, axes, literal

GENOME_WIDE = 5e-8

# Of the points in each cell of this grid, one is drawn. The picture has no finer detail.
_GRID = (1200, 300)
# Above this the scale is logarithmic, so that one strong locus does not flatten the rest.
_LINEAR_UP_TO = 10
_SHADES = ("#6b7280", GREY)
_GAP = 0.004
# A shorter share of the genome has no room for its name.
_SHORTEST_NAMED = 0.012


def plot_manhattan(variants: np.ndarray, significance: Any, picks: Any = (), ax: Any = None) -> Any:
    """A Manhattan plot. Its size does not depend on the number of variants.

    Parameters
    ----------
    variants : as in `FeatureMatrix.variants`
    significance
        −log₁₀ p for each, or NaN for one that is not to be drawn.
    picks
        The positions of those to mark.
    """
    ax = axes(ax)
    heights = np.asarray(significance)
    is_shown = np.isfinite(heights)
    x, codes, names, spans = _along_genome(variants, is_shown)
    ax.set_yscale("function", functions=(_compress, _expand))
    ceiling = 1.04 * _compress(max(heights[is_shown].max(initial=0), _LINEAR_UP_TO))

    shown = np.flatnonzero(is_shown)
    drawn = shown[_thinned(x[shown], _compress(heights[shown]) / ceiling)]
    style = {"linestyle": "", "marker": "o", "markeredgewidth": 0, "rasterized": True}
    for parity, shade in enumerate(_SHADES):
        own = drawn[codes[drawn] % 2 == parity]
        ax.plot(x[own], heights[own], color=shade, markersize=2.5, **style)
    ax.axhline(
        -np.log10(GENOME_WIDE), color="black", linestyle=":", linewidth=0.8, label="p = 5 × 10⁻⁸"
    )
    picks = np.asarray(picks, np.intp)
    picks = picks[is_shown[picks]]
    if len(picks):
        size = 5 if len(picks) <= 100 else 3
        ax.plot(x[picks], heights[picks], color=ORANGE, markersize=size, label="picked", **style)

    named = np.flatnonzero(np.diff(spans)[:, 0] >= _SHORTEST_NAMED)
    ax.set_xticks(spans[named].mean(axis=1), [literal(names[i], 8) for i in named], size="small")
    ax.set_yticks([0, 2, 4, 6, 8, *(m * 10**e for e in range(1, 7) for m in (1, 2, 5))])
    ax.set(xlabel="chromosome", ylabel="−log₁₀ p", xlim=(-0.005, 1.005), ylim=(0, _expand(ceiling)))
    ax.legend(frameon=False, fontsize="small", ncols=2, loc="lower right", bbox_to_anchor=(1, 0.98))
    return ax


def _thinned(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The position of one point in each cell of the grid. Coordinates run from 0 to 1."""
    across = (x * (_GRID[0] - 1)).astype(np.int16)
    up = (y * (_GRID[1] - 1)).astype(np.int16)
    # Whichever point is written to a cell last stands for it.
    grid = np.full(_GRID, -1)
    grid[across, up] = np.arange(len(x))
    return grid[grid >= 0]


def _compress(heights: Any) -> Any:
    ratio = np.asarray(heights) / _LINEAR_UP_TO
    return np.where(ratio > 1, 1 + np.log10(np.maximum(ratio, 1)), ratio)


def _expand(levels: Any) -> Any:
    return _LINEAR_UP_TO * np.where(levels > 1, 10 ** np.minimum(levels - 1.0, 99), levels)


def _along_genome(variants: np.ndarray, is_shown: np.ndarray) -> tuple[Any, Any, list[str], Any]:
    """Each variant's place from 0 to 1 and its chromosome's number; their names and spans."""
    import pandas as pd

    codes, spellings = pd.factorize(variants["chromosome"])
    plain = [plain_chromosome(each) for each in spellings]
    used = {plain[code] for code in np.flatnonzero(np.bincount(codes, is_shown))}
    names = sorted(used, key=lambda name: (int(name) if name.isdecimal() else np.inf, name)) or [""]
    numbers = {name: number for number, name in enumerate(names)}
    codes = np.array([numbers.get(name, 0) for name in plain])[codes]
    # Without positions, the variants go by their order.
    places = variants["position"] if variants["position"].any() else np.arange(len(variants))
    extents = pd.Series(places[is_shown]).groupby(codes[is_shown]).agg(["min", "max"])
    first, last = extents.reindex(range(len(names)), fill_value=0).to_numpy(float).T
    lengths = last - first + 1
    gap = lengths.sum() * min(_GAP, 0.2 / len(names))
    ends = np.cumsum(lengths + gap) - gap
    spans = np.column_stack([ends - lengths, ends]) / ends[-1]
    return (places + (ends - lengths - first)[codes]) / ends[-1], codes, names, spans
