"""Simulated sequencing, and the manual's formulas written out."""

import numpy as np
import pandas as pd


def sequence(n=80, genes=300, level=4.0, deeper=1.0, fold=1.0, seed=0):
    """Counts of the same genes in every cohort. In the cases, the first five rise by `fold`."""
    means = np.exp(np.random.default_rng(99).normal(level, 1.5, genes))
    means[:5] = np.exp(level + 1.5)
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    expected = means * (np.exp(rng.normal(0, 0.25, n)) * np.where(y, deeper, 1))[:, None]
    expected[y == 1, :5] *= fold
    counts = pd.DataFrame(rng.poisson(rng.gamma(10, expected / 10)))
    return counts.add_prefix("G").rename("S{}".format), y


def cells(n=200, **options):
    return sequence(n, level=-1.0, **options)


def by_totals(counts, training=None):
    median = np.median((counts if training is None else training).sum(axis=1))
    return np.log1p(counts.div(counts.sum(axis=1) / median, axis=0))


def by_ratios(counts, training=None):
    training = counts if training is None else training
    reference = np.log(training.loc[:, (training > 0).all()]).mean()
    with np.errstate(divide="ignore"):
        factors = np.exp((np.log(counts[reference.index]) - reference).median(axis=1))
    return np.log1p(counts.div(factors, axis=0))
