"""The inner loop of `_posterior`."""

from __future__ import annotations

import numpy as np

from distsel._jit import kernel


@kernel("reassoc", "contract")
def sweep_slots(
    gram: np.ndarray,
    products: np.ndarray,
    variances: np.ndarray,
    penalties: np.ndarray,
    noise: float,
    slots: np.ndarray,
    effects: np.ndarray,
    uniforms: np.ndarray,
    normals: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Draw each slot's column and effects anew, given the others. An empty slot holds −1.

    `products` are those of the residuals with each column, and are kept up to date. `variances`
    are those of each column's effect, over `noise`. `penalties` are its log odds with no product.
    """
    n_outputs, width = products.shape
    occupied, stale, empty = 0, True, 1.0
    for slot in range(len(slots)):
        occupied += slots[slot] >= 0
    for slot in range(len(slots)):
        old = slots[slot]
        if old >= 0:
            for c in range(n_outputs):
                for j in range(width):
                    products[c, j] += effects[slot, c] * gram[old, j]
            slots[slot], occupied, stale = -1, occupied - 1, True
        if stale:
            for j in range(width):
                scratch[j] = penalties[j]
            for c in range(n_outputs):
                for j in range(width):
                    scratch[j] += products[c, j] ** 2 * variances[j] / (2 * noise)
            top, total = 0.0, 0.0
            for j in range(width):
                top = max(top, scratch[j])
            for j in range(width):
                total += np.exp(scratch[j] - top)
                scratch[j] = total
            # With these odds, every number of occupied slots is equally likely beforehand.
            empty, stale = np.exp(-top) * (len(slots) - occupied) / (occupied + 1), False
        target, new = uniforms[slot] * (scratch[width - 1] + empty), 0
        if target >= scratch[width - 1]:
            continue
        while scratch[new] <= target:
            new += 1
        for c in range(n_outputs):
            spread = np.sqrt(noise * variances[new])
            effects[slot, c] = products[c, new] * variances[new] + spread * normals[slot, c]
            for j in range(width):
                products[c, j] -= effects[slot, c] * gram[new, j]
        slots[slot], occupied, stale = new, occupied + 1, True
