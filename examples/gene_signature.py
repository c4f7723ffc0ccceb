"""A gene signature from a table of expression values, with its honest accuracy and a report.

    python examples/gene_signature.py report.html [--table genes.csv --label diagnosis]

Without a table it simulates one.
"""

import argparse
from pathlib import Path

import numpy as np

import distsel
from distsel.report import analyze, render_report


def simulate(n_samples=120, n_genes=3000):
    """Genes in co-expressed modules of ten, four of which are shifted in tumours."""
    rng, tumour = np.random.default_rng(0), np.arange(n_samples) % 2 == 0
    modules = rng.normal(size=(n_samples, n_genes // 10))
    modules[:, :4] += np.outer(tumour, [1.8, -1.5, 1.3, 1.1])
    X = np.repeat(modules, 10, axis=1) + 0.5 * rng.normal(size=(n_samples, n_genes))
    names = [f"M{j // 10}.{j % 10}" for j in range(n_genes)]
    labels = np.where(tumour, "tumour", "normal")
    return distsel.FeatureMatrix(distsel.open_matrix(X).source, feature_names=names, labels=labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, help="the HTML file to write")
    parser.add_argument("--table", help="a file with samples in its rows")
    parser.add_argument("--label", help="its column of classes")
    arguments = parser.parse_args()

    table = arguments.table
    genes = distsel.open_matrix(table, label=arguments.label) if table else simulate()
    analysis = analyze(genes, max_features=20)

    print("Balanced accuracy:", analysis.accuracy)
    for pick in analysis.picks():
        stand_in, correlation = pick["stand_ins"][0]
        print(f"{pick['feature']}: in {pick['stability']:.0%} of resamples,", end=" ")
        print(f"closest to {stand_in} (r = {correlation:.2f})")
    with arguments.report.open("x", encoding="utf-8") as file:
        file.write(render_report(analysis, {"Samples": len(genes), "Genes": genes.shape[1]}))


if __name__ == "__main__":
    main()
