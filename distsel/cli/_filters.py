"""PLINK's filters by frequency, for the commands that read training data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from distsel.cli._output import counted

if TYPE_CHECKING:
    from distsel.io import Filters

FILTERS_SECTION = "Which samples and variants to use"

Geno = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        min=0,
        max=1,
        help="Leave out variants with more missing calls than this.",
        rich_help_panel=FILTERS_SECTION,
    ),
]
Maf = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        min=0,
        max=0.5,
        help="Leave out variants with a lower minor allele frequency.",
        rich_help_panel=FILTERS_SECTION,
    ),
]
Mac = Annotated[
    float | None,
    typer.Option(
        metavar="COUNT",
        min=0,
        help="Leave out variants with a lower minor allele count. In training, the default is 20,"
        " or 1% of the samples if that is less. 0 keeps all.",
        rich_help_panel=FILTERS_SECTION,
    ),
]

_REASONS = {
    "geno": "with more than {:g} of the calls missing",
    "maf": "with a minor allele frequency under {:g}",
    "mac": "with a minor allele count under {:g}",
}


def describe_filters(filters: Filters) -> list[str]:
    """A sentence for each filter that was applied."""
    from distsel.io import SAMPLE_FILTERS

    notes = []
    for name, count in filters.left_out.items():
        what = counted(count, "sample" if name in SAMPLE_FILTERS else "variant")
        if name in filters.limits:
            what = f"{what} {_REASONS[name].format(filters.limits[name])}"
        notes.append(f"Left out {what} (--{name}).")
    return notes
