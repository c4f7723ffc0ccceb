"""What a model's features or kernels weigh."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel.plotting._axes import BLUE, ORANGE, bars, feature_names, literal, prepare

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
    sides = list(getattr(model, "classes_", ["lower", "higher"]))
    if hasattr(model, "predict_survival"):
        sides = ["lower risk", "higher risk"]
    if getattr(model, "positive_class_", None) == sides[0]:
        sides, weights = sides[::-1], -weights
    signed_bars(ax, feature_names(model, shown), weights, sides if len(sides) == 2 else None)
    return ax


def signed_bars(ax: Any, names: list[str], weights: np.ndarray, sides: list[Any] | None) -> None:
    """Weights, under a key that says what each side of zero points to."""
    bars(ax, names, weights, np.where(weights > 0, BLUE, ORANGE), "weight per standard deviation")
    ax.axvline(0, color="black", linewidth=0.8)
    if sides is None:
        return
    # With zero in the middle, each half of the key has room.
    reach = max(map(abs, ax.get_xlim()))
    ax.set_xlim(-reach, reach)
    left, right = (literal(side, _LONGEST_SIDE) for side in sides)
    for text, align, color in ((f"← {left} ", "right", ORANGE), (f" {right} →", "left", BLUE)):
        ax.text(
            0, 1.01, text, ha=align, va="bottom", color=color, transform=ax.get_xaxis_transform()
        )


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
