"""Sweep several kinds of model on a large table, and integrate the best of them.

    python sweep_and_integrate.py results/ --rows 5000000 --workers 2

It writes a synthetic table into the folder, unless one is there, and then the checkpoint, the two
models and the report. Stop it and run it again: it goes on from its finished fits. This script
needs no other file, so it can be copied anywhere.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import dclassify as dc


def example_rows(n_rows, n_columns, seed):
    """Normal columns, and a label that follows a curved rule of the first eight, with noise."""
    random = np.random.default_rng(seed)
    features = random.standard_normal((n_rows, n_columns), dtype=np.float32)
    x = [features[:, column % n_columns] for column in range(8)]
    score = x[0] + x[1] * x[2] + 1.5 * np.sin(2 * x[3]) + 0.5 * (x[4] ** 2 - 1)
    score += 0.5 * (x[5] - x[6] + x[7] + random.standard_normal(n_rows, dtype=np.float32))
    return pd.DataFrame(features).add_prefix("x").assign(target=(score >= 0).astype(np.int32))


def write_example(folder, n_rows, n_columns):
    folder.mkdir(parents=True, exist_ok=True)
    for index, start in enumerate(range(0, n_rows, 500_000)):
        rows = example_rows(min(500_000, n_rows - start), n_columns, seed=index + 1)
        rows.to_parquet(folder / f"example-{index:05}.parquet", use_dictionary=False)


def candidates(n_members):
    sizes = [max(1, n_members // 4), n_members]
    tree = dc.DecisionTreeClassifier(max_features=0.5)
    return [
        (dc.DecisionTreeClassifier(), {"max_depth": [6, 10, 14], "min_samples_leaf": [5, 50]}),
        (dc.BaggingClassifier(tree), {"n_estimators": sizes, "estimator__max_depth": [10, 16]}),
        (dc.BoostingClassifier(tree), {"n_estimators": sizes, "estimator__max_depth": [4, 8]}),
        (dc.NaiveBayesClassifier(), {"links": [None, "tree"]}),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=16)
    parser.add_argument("--members", type=int, default=40, help="of the largest ensembles")
    parser.add_argument("--workers", type=int, help="start a local cluster")
    parser.add_argument("--scheduler", help="join a cluster whose workers see the folder")
    options = parser.parse_args()
    folder = options.folder.resolve()
    table = folder / f"table-{options.rows}x{options.columns}"
    if not table.exists():
        write_example(folder / "unfinished", options.rows, options.columns)
        (folder / "unfinished").rename(table)
    test = example_rows(min(options.rows, 200_000), options.columns, seed=0)
    checkpoint = folder / f"checkpoint-{options.rows}x{options.columns}-{options.members}"
    sweep = dc.Sweep(
        candidates(options.members), cv=3, search="halving", integrate=4, checkpoint=checkpoint
    )
    with dc.connect(options.workers, options.scheduler):
        sweep.fit(dc.read_table(table), "target")
        print(sweep.results_[["candidate", "score", "std", "row_share"]].to_string())
        print(sweep.integration_.members_.to_string())
        for name, model in {
            "best": sweep.best_estimator_,
            "integrated": sweep.integration_,
        }.items():
            dc.save(model, folder / f"{name}.dcm")
            print(f"Test accuracy, {name}: {model.score(test, 'target'):.4f}")
    sweep.to_html(folder / "sweep.html")


if __name__ == "__main__":
    main()
