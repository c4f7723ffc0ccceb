"""A small study of each outcome, all of which follow g3 and, inversely, g7."""

import io

import numpy as np
import pandas as pd

RNG = np.random.default_rng(0)
GENES = pd.DataFrame(RNG.normal(size=(300, 40)).round(3)).add_prefix("g").rename("s{}".format)
LINK = (1.5 * GENES.g3 - GENES.g7).to_numpy()
NOISY = LINK + RNG.normal(0, 0.5, 300)
SITE = np.array(["Oslo", "Rome"])[np.arange(300) % 2]
LIFE = RNG.exponential(np.exp(-LINK)) * np.where(SITE == "Oslo", 1, 20)
END = RNG.exponential(30, 300)
OUTCOMES = {
    "classes": {"y": np.where(NOISY > 0, "case", "control")},
    "numbers": {"y": NOISY},
    "ages": {"y": (50 + 5 * NOISY).round().astype(int)},
    "survival": {"months": np.minimum(LIFE, END), "status": np.where(LIFE < END, "dead", "alive")},
}
SURVIVAL = "--time months --event status"


def write_studies():
    for name, columns in OUTCOMES.items():
        GENES.assign(**columns).to_csv(f"{name}.csv")
    GENES.to_csv("new.csv")


def table(text):
    return pd.read_csv(io.StringIO(text), index_col="sample")
