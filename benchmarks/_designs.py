"""Simulated studies with a known truth, for `evidence.py` and the tests. Needs only NumPy."""

from dataclasses import dataclass
from functools import cache

import numpy as np

KINDS = ("classes", "numbers", "survival")


@dataclass
class Study:
    """`truth` holds the columns with an effect."""

    X: np.ndarray
    y: np.ndarray
    truth: np.ndarray
    groups: np.ndarray | None = None
    forced: list | None = None


def outcome(kind, signal, rng, rare=False):
    """An outcome that follows `signal` plus noise of variance 1.

    With `rare`, a tenth are cases, a tenth have an event, or the numbers have a long tail.
    """
    n = len(signal)
    if kind == "numbers":
        noise = rng.standard_normal(n)
        return signal + ((np.exp(noise) - 1.65) / 2.16 if rare else noise)
    if kind == "classes":
        liability = signal + rng.logistic(size=n) / 1.81
        return (liability > np.quantile(liability, 0.9 if rare else 0.5)).astype(int)
    time = rng.exponential(size=n) * np.exp(-1.28 * signal)
    censored = rng.uniform(0.5, 1.5, n) * np.quantile(time, 0.1 if rare else 0.65)
    y = np.empty(n, [("event", bool), ("time", float)])
    y["event"], y["time"] = time <= censored, np.minimum(time, censored)
    return y


@cache
def _real(data, name):
    with np.load(data / "matrices" / f"{name}.npz") as stored:
        return stored["X"]


def planted(columns, kind, seed, data=None, n_effects=15, share=0.6):
    """Effects of equal size among 1,000 columns, which explain a `share` of the variance."""
    rng = np.random.default_rng([seed, 1])
    if columns == "independent":
        X = rng.standard_normal((295, 1000))
    elif columns == "genes":
        X = _real(data, "nki_vandevijver")
        X = X[:, rng.choice(X.shape[1], 1000, replace=False)].astype(float)
    else:
        X = _real(data, "mice")
        first = rng.integers(X.shape[1] - 1000)
        X = X[rng.choice(len(X), 600, replace=False), first : first + 1000].astype(float)
    truth = rng.choice(np.flatnonzero(X.std(axis=0) > 0), n_effects, replace=False)
    z = (X[:, truth] - X[:, truth].mean(axis=0)) / X[:, truth].std(axis=0)
    signal = z @ rng.choice([-1, 1], n_effects)
    signal *= np.sqrt(share / (1 - share)) / signal.std()
    return Study(X, outcome(kind, signal, rng), truth)


@dataclass(frozen=True)
class Design:
    """A population of patients. Five columns have equal effects.

    Attributes
    ----------
    values : "normal", "skewed", "variants" (most of them rare), or a real set to draw rows from.
        "unlogged" ones are log-normal and correlated, and the outcome follows their logarithms.
    repeats : the samples of a patient among the three in ten with the worst outcome, and of any
        other. A patient's samples share a part of each column, which differs between columns.
    varying : whether the outcome also varies between one patient's samples.
    drift : whether a patient's outcome and columns each drift, at their own rates.
    covariate : "batch" or "age". It shifts the outcome and every column, and is forced.
    noisier : how many times as noisy the columns are in one batch. Without a covariate, that is
        the batch of the worst outcomes, and no method is told.
    noisy_share : the share of the columns that are noisier.
    """

    n: int = 150
    d: int = 500
    values: str = "normal"
    rare: bool = False
    repeats: tuple[int, int] | None = None
    varying: bool = False
    drift: bool = False
    covariate: str | None = None
    noisier: float = 1.0
    noisy_share: float = 1.0

    def draw(self, kind, seed, effect=1.0, data=None, n=None, needed=None):
        """A study. At an `effect` of 1, the five columns explain 60% of the variance.

        To save time, a study can have values in only the `needed` columns and those five.
        """
        # The population is the same for any `n`.
        population, rng = np.random.default_rng([seed, 2]), np.random.default_rng([seed, n or 3])
        truth, n = population.choice(self.d, 5, replace=False), n or self.n
        used = np.arange(self.d) if needed is None else np.union1d(needed[needed < self.d], truth)
        shifts, shared = population.normal(size=self.d)[used], population.random(self.d)[used]
        latent, mean, std = self._columns(population, rng, n, used, truth, data)

        effective = used.searchsorted(truth)
        effects = population.choice([-1, 1], 5) * np.sqrt(0.3) * effect / std[effective]
        signal, covariate = (latent - mean)[:, effective] @ effects, None
        if self.covariate:
            covariate = rng.normal(size=n) if self.covariate == "age" else rng.random(n) < 0.3
            signal = signal + covariate * (1.0 if self.covariate == "age" else 2.0)
        y, groups = outcome(kind, signal, rng, self.rare), None
        worst = _worst(y, rng, 0.1 if self.rare else 0.3)
        if self.repeats:
            groups = np.repeat(np.arange(n), np.where(worst, *self.repeats))
            own = rng.standard_normal((len(groups), len(used)))
            own[:, effective] *= 0.5
            shared[effective] = 0.7
            latent, y = np.sqrt(shared) * latent[groups] + np.sqrt(1 - shared) * own, y[groups]
            if self.varying:
                signal = latent[:, effective] @ effects + rng.normal(size=n)[groups]
                if self.drift:
                    visit = np.arange(len(groups)) - groups.searchsorted(groups)
                    time = 2 * visit / visit.max() - 1
                    signal += time * rng.normal(size=n)[groups]
                    rates = rng.normal(size=(n, len(used))) * ~np.isin(used, truth)
                    latent += time[:, None] * rates[groups]
                y = outcome(kind, 1.5 * signal, rng)
        elif self.noisier > 1:
            noisy = worst if covariate is None else covariate
            scales = np.sqrt(self.noisier**2 - 1) * (shared < self.noisy_share)
            latent[noisy] += scales * rng.normal(size=latent[noisy].shape)

        X = np.zeros((len(y), self.d + bool(self.covariate)), order="F")
        X[:, used] = np.exp((1 + shared) * latent) if self.values == "unlogged" else latent
        if self.covariate:
            X[:, used] += np.outer(covariate, shifts)
            X[:, -1] = covariate
        return Study(
            X, y, truth[: 5 if effect else 0], groups, [self.d] if self.covariate else None
        )

    def _columns(self, population, rng, n, used, truth, data):
        """The values, and the columns' means and deviations in the population."""
        shape, ones = (n, len(used)), np.ones(len(used))
        if self.values == "normal":
            return rng.standard_normal(shape), 0 * ones, ones
        if self.values == "unlogged":
            modules = rng.standard_normal((n, self.d // 20 + 1))[:, used // 20]
            return 0.8 * modules + 0.6 * rng.standard_normal(shape), 0 * ones, ones
        if self.values == "skewed":
            return rng.lognormal(size=shape), 1.65 * ones, 2.16 * ones
        if self.values == "variants":
            rates = np.exp(population.uniform(np.log(0.002), np.log(0.05), self.d))
            rates[truth] = 0.04
            rates = rates[used]
            return rng.binomial(2, rates, shape) * 1.0, 2 * rates, np.sqrt(2 * rates * (1 - rates))
        real = _real(data, self.values)
        real = real[:, population.integers(real.shape[1] - self.d) + used].astype(float)
        return real[rng.integers(len(real), size=n)], real.mean(axis=0), real.std(axis=0)


def _worst(y, rng, share):
    """That share of the samples with the highest class or number, or the earliest event."""
    order = np.where(y["event"], -y["time"], -np.inf) if y.dtype.names else y
    return np.lexsort((rng.random(len(y)), order)).argsort() >= (1 - share) * len(y)


def judge(sets, truth):
    """How many true columns the credible sets find, and the share of the sets that hold none."""
    hits = [np.intersect1d(each, truth) for each in sets]
    # Neither a set with two true columns, nor two sets with the same one, count twice.
    true = sum(len(hit) > 0 for hit in hits)
    return min(true, len(set().union(*hits))), (len(sets) - true) / max(len(sets), 1)


DESIGNS = {
    "balanced": Design(),
    "10% cases": Design(300, rare=True),
    "equal repeats": Design(100, repeats=(3, 3)),
    "more repeats of cases": Design(100, repeats=(6, 1)),
    "fewer repeats of cases": Design(100, repeats=(1, 4)),
    "outcome varies in a patient": Design(60, repeats=(6, 3), varying=True),
    "drift in a patient": Design(80, repeats=(5, 5), varying=True, drift=True),
    "confounded batch": Design(covariate="batch"),
    "noisier batch": Design(covariate="batch", noisier=2),
    "noisier cases, no batch given": Design(noisier=1.5),
    "5% of columns noisier in rare cases": Design(200, rare=True, noisier=2, noisy_share=0.05),
    "confounded age": Design(covariate="age"),
    "real genes": Design(values="nki_vandevijver"),
    "real genotypes": Design(300, values="mice"),
    "72 x 7,000": Design(72, 7000),
    "rare cases, rare variants": Design(300, values="variants", rare=True),
    "rare cases, skewed values": Design(300, values="skewed", rare=True),
    "unlogged intensities": Design(300, values="unlogged"),
}
