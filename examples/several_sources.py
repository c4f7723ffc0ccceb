"""Let multiple kernel learning say which of three simulated data sources matter."""

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import distsel


def simulate(n_samples=400):
    """The risk is linear in expression, curved in the clinical values, and free of methylation."""
    rng, widths = np.random.default_rng(0), {"expression": 30, "methylation": 500, "clinical": 2}
    sources = {
        name: pd.DataFrame(rng.normal(size=(n_samples, width))).add_prefix(f"{name}_")
        for name, width in widths.items()
    }
    risk = sources["expression"].sum(axis=1) / 4 + (sources["clinical"] ** 2).sum(axis=1)
    return sources, np.where(risk > risk.median(), "relapse", "remission")


def main():
    sources, y = simulate()
    X, X_test, y, y_test = train_test_split(distsel.hstack(sources.values()), y, random_state=0)
    groups = {name: list(source.columns) for name, source in sources.items()}
    model = distsel.MultipleKernelSVC(feature_groups=groups).fit(X, y)

    for name, weight in model.group_weights_.items():
        print(f"{name}: {weight:.2f}")
    print(f"Held-out accuracy: {model.score(X_test, y_test):.1%}")


if __name__ == "__main__":
    main()
