"""What a model's features or kernels weigh."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel.plotting._axes import BLUE, ORANGE, axes, bars, feature_names, literal, prepare

_LONGEST_SIDE = 14


def plot_feature_weights(model: Any, ax: Any = None, *, top: int = 20) -> Any:
    """A linear selector's most important picks, or a `StumpBoostClassifier`'s.

    With more than two classes, a selector's bar is the largest weight that any class gives.
    """
    ax = prepare(model, ax)
    if hasattr(model, "feature_importances_"):
        used, shares = model.get_support(indices=True), model.feature_importances_
        shown = used[np.argsort(-shares[used], kind="stable")[:top]]
        bars(ax, feature_names(model, shown), shares[shown], BLUE, "share of all votes")
        return ax
    shown, weights = model.selected_[:top], model.weights_[:top]
    sides = weight_sides(model)
    if sides and hasattr(model, "classes_") and sides[1] == model.classes_[0]:
        weights = -weights
    return signed_bars(feature_names(model, shown), weights, sides, ax)


def weight_sides(model: Any) -> list[Any]:
    """What a negative and a positive weight point to. Nothing, with many classes."""
    if hasattr(model, "predict_survival"):
        return ["less risk", "more risk"]
    sides = list(getattr(model, "classes_", ["lower", "higher"]))
    is_reversed = getattr(model, "positive_class_", None) == sides[0]
    if len(sides) > 2:
        return []
    return sides[::-1] if is_reversed else sides


def signed_bars(names: list[str], weights: np.ndarray, sides: list[Any], ax: Any) -> Any:
    """Weights, under a key that says what each side of zero points to."""
    ax = axes(ax)
    bars(ax, names, weights, np.where(weights > 0, BLUE, ORANGE), "weight per standard deviation")
    ax.axvline(0, color="black", linewidth=0.8)
    if not sides:
        return ax
    # With zero in the middle, each half of the key has room.
    reach = max(map(abs, ax.get_xlim()))
    ax.set_xlim(-reach, reach)
    left, right = (literal(side, _LONGEST_SIDE) for side in sides)
    for text, align, color in (
        (f"← {left}\xa0", "right", ORANGE),
        (f"\xa0{right} →", "left", BLUE),
    ):
        ax.text(
            0, 1.01, text, ha=align, va="bottom", color=color, transform=ax.get_xaxis_transform()
        )
    return ax


def plot_kernel_weights(model: Any, ax: Any = None, *, top: int = 20, groups: bool = False) -> Any:
    """A `MultipleKernelSVC`'s heaviest kernels or, with `groups`, its groups of features."""
    ax = prepare(model, ax)
    kernels = zip(map(_describe, model.kernels_), model.kernel_weights_, strict=True)
    weighted = model.group_weights_.items() if groups else (k for k in kernels if k[1] > 0)
    shown = sorted(weighted, key=lambda item: -item[1])[:top]
    bars(ax, [name for name, _ in shown], [weight for _, weight in shown], BLUE, "weight")
    return ax


def _describe(kernel: Any) -> str:
    kind = getattr(kernel.kind, "__name__", kernel.kind)
    if kind == "rbf":
        kind += f" γ={kernel.gamma:.3g}" if kernel.gamma else f" width {kernel.bandwidth:.3g}"
    elif kind == "polynomial":
        kind = f"degree {kernel.degree}"
    return str(kind) if kernel.group is None else f"{kernel.group}: {kind}"
