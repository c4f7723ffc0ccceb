"""Boil many timings down to the few lines that a user would act on."""

from typing import NamedTuple

import pandas as pd
from _common import print_row

NOTICEABLE_SECONDS = 0.5
WANTED_RATIO = 2


class Timing(NamedTuple):
    """Seconds for distsel, for its peer, and for distsel on the same matrix in memory."""

    feature: str
    input: str
    interface: str
    ours: float
    peer: float
    in_memory: float = float("nan")


def print_summary(timings):
    table = pd.DataFrame(timings)
    table = table.assign(
        ratio=table.peer / table.ours,
        lost=table.ours - table.peer,
        extra=table.ours - table.in_memory,
    )
    print_interfaces(table.dropna())
    print_losses(table[table.lost >= NOTICEABLE_SECONDS])
    print_near_ties(table[(table.lost < NOTICEABLE_SECONDS) & (table.ratio < WANTED_RATIO)])


def print_interfaces(table):
    print("\n## What an interface costs\n")
    print("Seconds more than the same fit on a matrix in memory. The lead is the peer's time over")
    print("distsel's, on large inputs.\n")
    columns = ("small, median", "large, median", "large, most", "median lead")
    print_row("interface", *columns, header=True)
    for interface, rows in table.groupby("interface", sort=False):
        is_large = rows.input.str.startswith("large")
        small, large = rows[~is_large], rows[is_large]
        worst = large.loc[large.extra.idxmax()]
        most = f"{worst.extra:.2f} ({worst.feature}, {worst.input})" if worst.extra else "0.00"
        medians = (f"{part.extra.median():.2f}" if len(part) else "" for part in (small, large))
        print_row(interface, *medians, most, f"{large.ratio.median():.1f}x")


def print_losses(table):
    print("\n## Where the peer is half a second faster\n")
    print_row("feature", "input", "interfaces", "distsel, s", "peer, s", header=True)
    worst_first = table.sort_values("lost", ascending=False)
    for (feature, given), rows in worst_first.groupby(["feature", "input"], sort=False):
        print_row(feature, given, listed(rows.interface), span(rows.ours), span(rows.peer))


def print_near_ties(table):
    print("\n## Where else the lead is under 2x\n")
    print_row("input", "features", "interfaces", "lead", "distsel, s", header=True)
    for given, rows in table.groupby("input", sort=False):
        cases = listed(rows.feature), listed(rows.interface)
        print_row(given, *cases, f"{span(rows.ratio)}x", span(rows.ours))


def listed(names):
    return ", ".join(names.unique())


def span(values):
    return " to ".join(dict.fromkeys(f"{end:.3g}" for end in values.round(2).agg(["min", "max"])))
