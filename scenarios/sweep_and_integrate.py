"""Sweep several kinds of model on a large table, and integrate the best of them.

    python -m scenarios.sweep_and_integrate results/ --rows 5000000 --workers 2

It writes a synthetic table into the folder, unless one is there, and then the checkpoint, the two
models and the report. Stop it and run it again: it goes on from its finished fits.
"""

import argparse
from pathlib import Path

import dclassify as dc
from scenarios.synthetic import make_frame, write_table


def candidates(n_members):
    sizes = [max(1, n_members // 4), n_members]
    tree = dc.DecisionTreeClassifier(max_features=0.5)
    return [
        (dc.DecisionTreeClassifier(), {"max_depth": [6, 10, 14], "min_samples_leaf": [5, 50]}),
        (dc.BaggingClassifier(tree), {"n_estimators": sizes, "estimator__max_depth": [10, 16]}),
        (dc.BoostingClassifier(tree), {"n_estimators": sizes, "estimator__max_depth": [4, 8]}),
        (dc.NaiveBayesClassifier(), {"links": [None, "tree"]}),
    ]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=16)
    parser.add_argument("--members", type=int, default=40, help="of the largest ensembles")
    parser.add_argument("--workers", type=int, help="start a local cluster")
    parser.add_argument("--scheduler", help="join a cluster whose workers see the folder")
    options = parser.parse_args(arguments)
    folder = options.folder.resolve()
    table = folder / f"table-{options.rows}x{options.columns}"
    if not table.exists():
        write_table(folder / "unfinished", options.rows, options.columns)
        (folder / "unfinished").rename(table)
    test = make_frame(min(options.rows, 200_000), options.columns, seed=0)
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
