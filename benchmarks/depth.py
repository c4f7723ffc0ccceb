"""How often depth alone passes the test for signal, when no gene differs.

python benchmarks/depth.py [RUNS]
"""

import sys

import numpy as np

from distsel.evidence import signal_test

# The genes' mean log count, the samples, how much deeper the cases are, and the spread of depth.
STUDIES = [
    (4, 80, 1.6, 0.2),
    (4, 80, 3, 0.2),
    (4, 24, 1.6, 0.3),
    (-1.5, 80, 1.6, 0.2),
    (-1.5, 80, 3, 0.2),
    (-1.5, 400, 1.6, 0.2),
    (-1.5, 400, 3, 0.2),
    (-1.5, 400, 3, 0.6),
    (-3, 1500, 3, 0.6),
]


def p_value(level, n, deeper, spread, seed):
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    # Every other run has depths that are not log-normal.
    noise = rng.normal(size=n) if seed % 2 else rng.exponential(size=n)
    depths = np.exp(spread * noise) * np.where(y, deeper, 1)
    means = np.exp(rng.normal(level, 1.5, 300)) * depths[:, None]
    return signal_test(rng.poisson(rng.gamma(10, means / 10)), y, counts=True, random_state=seed)


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 200
    print("level, samples, deeper, spread: share of runs with p <= 0.05")
    for study in STUDIES:
        share = np.mean([p_value(*study, seed) <= 0.05 for seed in range(runs)])
        print(f"{study}: {share:.3f}", flush=True)
