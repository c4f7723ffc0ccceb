"""A panel of genes that tells cell types apart, from raw counts.

    python examples/gene_panel.py FOLDER [--cells atlas.h5ad --label cell_type]

Without cells it simulates some, and writes them to the folder as Cell Ranger would. The panel goes
to FOLDER/panel.txt.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import io, sparse

import distsel
from distsel.evidence import score_panel

SHARES = {"T": 0.5, "B": 0.25, "NK": 0.14, "monocyte": 0.09, "dendritic": 0.02}


def write_cells(folder, n_cells=1500, n_genes=400):
    """The folder `counts`, and types.csv with each cell's type and donor. A type has 8 markers."""
    rng, folder = np.random.default_rng(0), Path(folder)
    types = rng.choice(len(SHARES), n_cells, p=list(SHARES.values()))
    means = rng.lognormal(-1.5, 0.7, n_genes) * rng.lognormal(0, 0.4, (n_cells, 1))
    means[np.arange(n_genes) // 8 == types[:, None]] *= 8
    barcodes = [f"cell{i}" for i in range(n_cells)]
    (folder / "counts").mkdir(parents=True)
    io.mmwrite(folder / "counts/matrix.mtx", sparse.coo_array(rng.poisson(means).T))
    (folder / "counts/barcodes.tsv").write_text("\n".join(barcodes))
    (folder / "counts/features.tsv").write_text("\n".join(f"E{j}\tG{j}" for j in range(n_genes)))
    cells = {"cell_type": np.array(list(SHARES))[types], "donor": rng.choice([*"ABCDEF"], n_cells)}
    pd.DataFrame(cells, pd.Index(barcodes, name="barcode")).to_csv(folder / "types.csv")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cells", help="an AnnData file of raw counts")
    parser.add_argument("--label", default="cell_type", help="its column of types")
    parser.add_argument("-k", type=int, default=15, help="how many genes")
    arguments = parser.parse_args()

    folder, source = arguments.folder, {"source": arguments.cells}
    if arguments.cells is None:
        write_cells(folder)
        source = {"source": folder / "counts", "labels": folder / "types.csv"}
    cells = distsel.open_matrix(**source, label=arguments.label)

    # A panel is chosen on some cells, and scored on others.
    chosen_on, scored_on = cells[::2], cells[1::2]
    selector = distsel.ForwardSVMSelector(arguments.k).fit(chosen_on)
    panel = cells.feature_names[selector.selected_]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "panel.txt").write_text("\n".join(panel), encoding="utf-8")

    print(f"Balanced accuracy: {score_panel(scored_on, panel).estimate.value:.2f}")
    for name, markers in selector.find_markers(scored_on, count=3).groupby("class"):
        print(f"{name}:", *markers.feature)


if __name__ == "__main__":
    main()
