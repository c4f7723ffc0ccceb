"""Compiled loops: shrink pictures, integrate them, and evaluate features and cascades.

Training and scanning share this arithmetic, so a window has the same values in both, to the bit.
Integrals wrap around in 32 bits, which leaves every rectangle's sum exact in a picture of any size.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._jit import compiled, helper
from distsel._lanes import (
    LANES,
    both,
    filled,
    float_product,
    float_sum,
    larger,
    load,
    load_at,
    minus,
    plus,
    positive_bits,
    spread_bytes,
    store,
    store_at,
    weighted,
    where_below,
    zeros,
)
from distsel.vision._planes import ACROSS, DOWN, HEIGHT, LEFT, TOP, WIDTH

_ROW_TILE = 512
# numba checks a signed index for being negative, which would keep a loop from being vectorised.
_u = np.uint64


@helper()
def _locate(position: float, scale: float, length: int) -> tuple[Any, Any]:
    """The source pixel before a position, and the next one's weight in 256ths. Edges repeat."""
    centre = min(max(scale * (position + 0.5) - 0.5, 0.0), length - 1.0)
    before = np.int64(centre)
    return before, np.int64(np.rint((centre - before) * 256))


@helper()
def _resize(picture: np.ndarray, viewport: np.ndarray, work: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with a viewport, as OpenCV's INTER_LINEAR_EXACT would."""
    width, befores, shares, blend = np.int64(viewport[WIDTH]), work[0], work[1], work[2]
    for x in range(width):
        befores[x], shares[x] = _locate(viewport[LEFT] + x, viewport[ACROSS], picture.shape[1])
    first, last = np.int64(befores[0]), np.int64(befores[width - 1]) + 2
    for y in range(np.int64(viewport[HEIGHT])):
        row, share = _locate(viewport[TOP] + y, viewport[DOWN], picture.shape[0])
        upper = picture[row, first:last]
        lower = picture[min(row + 1, picture.shape[0] - 1), first:last]
        target, line = blend[first:], out[y]
        for x in range(upper.size):
            target[x] = np.uint16(upper[x] * (256 - share) + lower[x] * share)
        for x in range(width):
            left, right = np.int64(blend[befores[x]]), np.int64(blend[befores[x] + _u(1)])
            line[x] = ((left << 8) + (right - left) * shares[x] + 32768) >> 16


@compiled()
def cut_viewports(
    picture: np.ndarray, viewports: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(viewports)):
        _resize(picture, viewports[i], work, out[i])


@helper()
def _integrate(pixels: np.ndarray, width: int, height: int, planes: Any) -> None:
    """Fill `planes.integral`, but for its first row and column, which stay zero."""
    if len(planes.gradients):
        _integrate_channels(pixels, width, height, planes)
        return
    first, second, places = planes.columns[0], planes.columns[1], planes.places[1:]
    for x in range(width):
        first[x], second[x] = 0, 0
    for y in range(height):
        row, one, other = pixels[y], 0, 0
        for x in range(width):
            first[x] += row[x]
        for x in range(width):
            second[x] += np.int32(row[x]) * np.int32(row[x])
        upper = planes.integral[(y + 1) * planes.n_planes * planes.stride :]
        lower = upper[planes.stride :]
        for x in range(width):
            one, other, place = one + first[x], other + second[x], places[x]
            upper[place], lower[place] = one, other


@helper()
def _integrate_channels(pixels: np.ndarray, width: int, height: int, planes: Any) -> None:
    """A pixel's eight channels are the lanes of a vector. The border's pixels have no gradient."""
    columns, gradients, places = planes.columns, planes.gradients, planes.places[1:]
    cells, totals, stride = planes.sums[0], planes.sums[1], _u(planes.stride)
    for x in range(width):
        store(columns, x, zeros())
    for y in range(height):
        row, has_gradients = pixels[y], 0 < y < height - 1
        if has_gradients:
            above, below, ahead = pixels[y - 1, 1:], pixels[y + 1, 1:], row[2:]
            for x in range(width - 2):
                cells[x] = (np.int32(below[x]) - above[x] + 255) * 511 + ahead[x] - row[x] + 255
            for x in range(width - 2):
                channels = spread_bytes(gradients[np.uint32(cells[x])] | row[x + 1])
                store(columns, x + 1, plus(load(columns, x + 1), channels))
        for x in range(0, width, width - 1 if has_gradients else 1):
            store(columns, x, plus(load(columns, x), spread_bytes(row[x])))
        if y % planes.spacing:
            continue
        out, running = planes.integral[(y + 1) * LANES * planes.stride :], zeros()
        for x in range(width):
            running = plus(running, load(columns, x))
            if x & (planes.spacing - 1) == 0:
                store(totals, 0, running)
                place = _u(places[x])
                for plane in range(LANES):
                    out[place + _u(plane) * stride] = totals[plane]


@helper()
def _integrate_tilted(width: int, height: int, step: int, planes: Any) -> None:
    """Fill the last plane with the sum of the triangle that widens upwards from each corner.

    Each row of a triangle is a difference of two of that row's running sums, which the first plane
    gives. They are added up along diagonals, which are laid out by `step` as the columns are.
    Whatever a diagonal holds when it enters the picture cancels in every box.
    """
    integral, diagonals, places = planes.integral, planes.diagonals, planes.places
    row = planes.n_planes * planes.stride
    for x in range(step):
        for i in range(diagonals.shape[2]):
            diagonals[0, x, i], diagonals[1, x, i] = 0, 0
    for y in range(height):
        # Column 0 has no pixel to its left: one diagonal ends there, and an empty one begins.
        integral[(y + 2) * row - planes.stride] = diagonals[0, y % step, y // step]
        for x in range(1, step + 1):
            rights = diagonals[0, (x + y) % step, (x + y) // step :]
            lefts = diagonals[1, (x + height - y) % step, (x + height - y) // step :]
            at = y * row + places[x]
            before = y * row + places[x - 1]
            for i in range(0, (width - x) // step + 1, LANES):
                right = minus(load_at(integral, at + row + i), load_at(integral, at + i))
                left = minus(load_at(integral, before + row + i), load_at(integral, before + i))
                right, left = plus(load_at(rights, i), right), plus(load_at(lefts, i), left)
                store_at(rights, i, right)
                store_at(lefts, i, left)
                store_at(integral, at + 2 * row - planes.stride + i, minus(right, left))


@helper()
def _rectangle(integral: np.ndarray, at: int, corners: np.ndarray, k: Any) -> Any:
    """The sums of the rectangle with corners k to k + 3, in the eight windows from `at` on."""
    a, b = load_at(integral, at + corners[k]), load_at(integral, at + corners[k + _u(1)])
    c, d = load_at(integral, at + corners[k + _u(2)]), load_at(integral, at + corners[k + _u(3)])
    return minus(plus(a, b), plus(c, d))


@helper()
def _feature(integral: np.ndarray, at: int, corners: Any, weights: Any, t: Any, norms: Any) -> Any:
    """The values of feature t in those windows. It has three rectangles, and so twelve corners."""
    first = _u(12) * t
    total = weighted(_rectangle(integral, at, corners, first), weights[t, 0])
    if weights[t, 1] != 0:
        second = _rectangle(integral, at, corners, first + _u(4))
        total = float_sum(total, weighted(second, weights[t, 1]))
        if weights[t, 2] != 0:
            third = _rectangle(integral, at, corners, first + _u(8))
            total = float_sum(total, weighted(third, weights[t, 2]))
    return float_product(total, norms)


@helper()
def _normalise(planes: Any, at: int, count: int, least_contrast: float, norms: np.ndarray) -> None:
    """One over the area times the contrast of each window in a row, or zero if that is too low."""
    first, second, area = planes.sums[0], planes.sums[1], planes.area
    for i in range(0, count, LANES):
        store_at(first, i, _rectangle(planes.integral, at + i, planes.interior, _u(0)))
        store_at(second, i, _rectangle(planes.integral, at + i, planes.interior, _u(12)))
    is_haar = len(planes.gradients) == 0
    for i in range(count):
        total, other = np.float64(first[i]), np.float64(np.uint32(second[i]))
        contrast = np.sqrt(area * other - total * total) if is_haar else other
        norms[i] = 1 / contrast if contrast > least_contrast * area else 0.0


@compiled()
def integrate_patches(
    patches: np.ndarray,
    planes: Any,
    least_contrast: float,
    used: np.ndarray,
    table: np.ndarray,
    norms: np.ndarray,
) -> None:
    """table[k, i] becomes the integral of patch i at corner used[k]."""
    for i in range(len(patches)):
        _integrate(patches[i], patches.shape[2], patches.shape[1], planes)
        _normalise(planes, np.int64(0), np.int64(1), least_contrast, norms[i:])
        for k in range(used.size):
            table[k, i] = planes.integral[used[k]]


@compiled()
def fill_features(
    table: np.ndarray,
    norms: np.ndarray,
    first: int,
    count: int,
    corners: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write columns end to end. Each may spill a few cells into the next, so last rows go first."""
    for tile in range((count - 1) // _ROW_TILE * _ROW_TILE, -1, -_ROW_TILE):
        for j in range(len(weights)):
            for i in range(tile, min(tile + _ROW_TILE, count), LANES):
                scales = load_at(norms, first + i)
                values = _feature(table, first + i, corners, weights, _u(j), scales)
                store_at(out, j * count + i, values)


@helper()
def _margins(program: Any, stage: int, integral: Any, at: int, norms: Any, masks: Any) -> Any:
    """By how much each of eight windows' votes in a stage exceed what it needs."""
    votes, routes = filled(program.starts[_u(stage)]), program.routes
    first, last = program.edges[_u(stage)], program.edges[_u(stage + 1)]
    if len(routes) == 0:
        for t in range(first, last):
            values = _feature(integral, at, program.corners, program.weights, t, norms)
            votes = plus(votes, where_below(values, program.thresholds[t], program.gains[t]))
        return votes
    # Neighbouring windows take different branches, so all of them go through every split.
    for t in range(first, last):
        values = _feature(integral, at, program.corners, program.weights, t, norms)
        reached = load(masks, routes[t, 0])
        below = both(reached, where_below(values, program.thresholds[t], -1))
        store(masks, routes[t, 1], below)
        store(masks, routes[t, 2], minus(reached, below))
        votes = plus(votes, both(below, filled(program.gains[t])))
    return votes


@helper()
def _passes_exactly(program: Any, stage: int, integral: Any, at: int, norms: Any, lane: int) -> Any:
    """Whether one window passes a stage when its votes are added in float64, as OpenCV does."""
    total, wanted = 0.0, -1
    for t in range(program.edges[_u(stage)], program.edges[_u(stage + 1)]):
        if t == wanted or len(program.routes) == 0 or program.routes[t, 0] == 0:
            values = _feature(integral, at, program.corners, program.weights, t, norms)
            side = ~positive_bits(where_below(values, program.thresholds[t], 1)) >> lane & 1
            total, wanted = total + program.votes[t, side], t + program.children[t, side]
    return np.int64(total >= program.needed[stage])


@helper()
def _passing(
    program: Any, stage: int, integral: Any, at: int, norms: Any, margins: Any, alive: int
) -> int:
    """A bit for each window that passes a stage. Margins near zero are worked out again exactly."""
    tolerance = filled(program.tolerances[_u(stage)])
    passes = positive_bits(minus(margins, tolerance))
    close = alive & ~passes & positive_bits(plus(margins, tolerance))
    if close:
        for lane in range(LANES):
            if close >> lane & 1:
                passes |= _passes_exactly(program, stage, integral, at, norms, lane) << lane
    return passes


@helper()
def _scan_row(
    program: Any, planes: Any, at: int, count: int, skips: bool, scores: Any, masks: Any
) -> bool:
    """Score a row's windows, with zero for the rejected. `scores` holds their norms at first."""
    integral, skipping, any_passed = planes.integral, 0, False
    for i in range(0, count, LANES):
        norms, carried, total = load_at(scores, i), zeros(), zeros()
        alive = positive_bits(norms) & ((1 << min(count - i, LANES)) - 1)
        skipping &= alive != 0
        for stage in range(program.starts.size):
            if alive == 0:
                break
            margins = plus(carried, _margins(program, stage, integral, at + i, norms, masks))
            if program.soft:
                carried, total = margins, zeros()
            passes = _passing(program, stage, integral, at + i, norms, margins, alive)
            total = float_sum(total, weighted(larger(margins, filled(1)), program.units[_u(stage)]))
            if skips and stage == 0:
                # As in OpenCV, the window after one that the first stage rejects is not tried.
                rejected = alive & ~passes
                for lane in range(LANES):
                    passes &= ~(skipping << lane)
                    skipping = rejected >> lane & 1 & ~skipping
            alive &= passes
        store_at(scores, i, total if alive else zeros())
        if alive:
            any_passed = True
            for lane in range(LANES):
                scores[i + lane] *= alive >> lane & 1
    return any_passed


@compiled()
def scan_viewports(
    picture: np.ndarray,
    viewports: np.ndarray,
    program: Any,
    planes: Any,
    skips: bool,
    rows_apart: int,
    work: np.ndarray,
    pixels: np.ndarray,
    scores: np.ndarray,
    masks: np.ndarray,
    hits: np.ndarray,
) -> int:
    """Count the windows that pass, and list the viewport, x, y and score of as many as fit."""
    found, step = 0, program.step
    store(masks, 0, filled(-1))
    for v in range(len(viewports)):
        width, height = np.int64(viewports[v, WIDTH]), np.int64(viewports[v, HEIGHT])
        _resize(picture, viewports[v], work, pixels)
        _integrate(pixels, width, height, planes)
        if planes.diagonals.size:
            _integrate_tilted(width, height, step, planes)
        count = (width - program.width) // step + 1
        for y in range(0, height - program.height + 1, step * rows_apart):
            at = y * planes.n_planes * planes.stride
            _normalise(planes, at, count, program.least_contrast, scores)
            if _scan_row(program, planes, at, count, skips, scores, masks):
                for i in range(count):
                    if scores[i] > 0:
                        hit, found = hits[min(found, len(hits) - 1)], found + 1
                        hit[0], hit[1], hit[2], hit[3] = v, i * step, y, scores[i]
    return found


@compiled()
def assign_boxes(
    boxes: np.ndarray,
    by_left: np.ndarray,
    firsts: np.ndarray,
    lasts: np.ndarray,
    overlap: float,
    of_both: bool,
    owners: np.ndarray,
) -> None:
    """In turn, each box with no owner (-1) takes those that overlap enough of both, or of one."""
    for i in range(len(boxes)):
        if owners[i] >= 0:
            continue
        owners[i], x, y, width, height = i, boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3]
        for j in by_left[firsts[i] : lasts[i]]:
            across = min(x + width, boxes[j, 0] + boxes[j, 2]) - max(x, boxes[j, 0])
            down = min(y + height, boxes[j, 1] + boxes[j, 3]) - max(y, boxes[j, 1])
            own, other = width * height, boxes[j, 2] * boxes[j, 3]
            area = max(own, other) if of_both else min(own, other)
            if owners[j] < 0 and across > 0 and across * down > overlap * area:
                owners[j] = i
