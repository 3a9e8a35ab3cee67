"""The automatic model beside CatBoost at its defaults, on each table.

`--portfolios FILE`, from scenarios/portfolio.py, gives each table a portfolio that was derived
without it. `--autogluon PYTHON` names an interpreter that has AutoGluon, which then gets as many
seconds as the automatic model took, on one thread too.
"""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import dclassify as dc
from scenarios.benchmarks.defaults import splits
from scenarios.benchmarks.harness import equal_threads, make_parser, print_table, with_means
from scenarios.benchmarks.untuned import as_arguments, compare, measure

AUTOGLUON = """
import sys, pandas as pd
from autogluon.tabular import TabularPredictor
task, seconds, *folders = sys.argv[1:]
measure = "rmse" if task == "regression" else "log_loss"
for folder in folders:
    predictor = TabularPredictor("y", task, measure, f"{folder}/models", verbosity=0)
    predictor.fit(pd.read_parquet(f"{folder}/train"), time_limit=float(seconds), num_cpus=1)
    scores = predictor.evaluate(pd.read_parquet(f"{folder}/test"), auxiliary_metrics=False)
    print(-scores[predictor.eval_metric.name])
"""


def automatic(effort, portfolio, kind, X, X_test):
    model = getattr(dc, f"Auto{kind}")(effort)
    if portfolio:
        model._portfolio = partial(tuple, portfolio)
    return model, X, X_test


def autogluon_loss(python, parts, seconds):
    """The mean over the splits, which share the seconds."""
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(number)) for number in range(len(parts))]
        for folder, part in zip(folders, parts, strict=True):
            X, y, X_test, y_test = as_arguments(*part)
            folder.mkdir()
            X.assign(y=y).to_parquet(folder / "train")
            X_test.assign(y=y_test).to_parquet(folder / "test")
        task = "regression" if y.dtype.kind == "f" else "binary" if y.max() == 1 else "multiclass"
        command = [python, "-c", AUTOGLUON, task, str(seconds / len(parts)), *folders]
        return np.array(subprocess.check_output(command).split()[-len(parts) :], float).mean()


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", help="tables")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--peers", type=Path, help="a folder that keeps the peers' results")
    parser.add_argument("--portfolios", type=Path)
    parser.add_argument("--autogluon", metavar="PYTHON")
    options = parser.parse_args()
    names = options.only or sorted(path.stem for path in options.data.glob("*.parquet"))
    portfolios = json.loads(options.portfolios.read_text()) if options.portfolios else {}
    records = []
    with equal_threads(1):
        for table in ("iris", "energy_efficiency"):  # loads the kernels
            measure(partial(automatic, options.effort, None), splits(options.data, table)[:1])
        for name in names:
            prepare = partial(automatic, options.effort, portfolios.get(name))
            records.append(record := compare(prepare, options.data, name, options.peers))
            if options.autogluon:
                parts = splits(options.data, name)
                theirs = autogluon_loss(options.autogluon, parts, record["seconds"])
                record["loss / AutoGluon"] = record["loss"] / theirs
            print(record, flush=True)
    print_table(f"Log loss or RMSE at effort={options.effort!r}", with_means(records))


if __name__ == "__main__":
    main()
