"""Derive the automatic model's portfolio from a folder of tables.

python -m scenarios.portfolio --data FOLDER [FOLDER ...] --cache FOLDER [--out portfolios.json]

Every candidate is cross-validated on a sample of every table. The portfolio then grows by the
candidate that lowers the blend's loss most for its time, as a geometric mean over the tables.
`--out` gets, for each table, the portfolios of all the other tables, which the benchmark measures.
"""

import argparse
import json
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from dclassify.data.folds import Folds
from dclassify.data.table import Table
from dclassify.ensemble.gradient.samples import sample_rows
from dclassify.ensemble.integration.losses import LogLoss, SquaredLoss
from dclassify.ensemble.integration.members import with_seed
from dclassify.ensemble.integration.solver import solve_in_memory
from dclassify.evaluation.calibration import apply_softmax
from dclassify.selection.auto.blend import calibrate
from dclassify.selection.auto.candidates import CANDIDATES
from dclassify.selection.auto.fits import fit_fold
from dclassify.store import fingerprint
from scenarios.benchmarks.harness import equal_threads

SAMPLE_ROWS = 3000
HELD_OUT_ROWS = 1100  # folds are fitted until they hold this many
FIRST = "gradient boosting"  # the race always keeps the first, and this one takes any table
LEAST_LOG_LOSS = 0.01  # a table that is all but solved must not decide the order
COST_POWER = 0.5


def cross_validated(path, folder):
    """The task, and for each candidate its `errors_of` the held-out rows and its seconds."""
    frame = pd.read_parquet(path)
    frame = frame.sample(min(len(frame), SAMPLE_ROWS), random_state=0)
    targets = frame.filter(regex="^target").columns
    frame = frame.drop(columns=targets[1:])
    task = "regression" if frame[targets[0]].dtype.kind == "f" else "classification"
    results = {}
    with Table(frame, targets[0], task=task) as table:
        folds = table.run(Folds(5)._plan(table.rows))[: 1 + 5 * HELD_OUT_ROWS // len(frame)]
        sides = [[table.rows.weighted(side) for side in (f.train, f.test)] for f in folds]
        truths = [table.run(sample_rows(test, len(frame), False)) for _, test in sides]
        actual = np.concatenate([truth.target for truth in truths])
        for name, recipe in CANDIDATES.items():
            if (learner := recipe.learner(table.schema, len(frame))) is None:
                continue
            file = folder / f"{path.stem}-{fingerprint(learner)[:12]}.npz"
            if not file.exists():
                started = time.process_time()
                seeded = with_seed(learner, 0)
                fits = [table.run(fit_fold(seeded, *pair, table.rows)) for pair in sides]
                if failures := [fit.error for fit in fits if fit.error]:
                    print(f"{path.stem}, {name}: {failures[0]}")
                    continue
                outputs = np.concatenate([fit.outputs for fit in fits])
                np.savez(file, outputs=outputs, seconds=time.process_time() - started)
            with np.load(file) as saved:
                results[name] = errors_of(saved["outputs"], actual), float(saved["seconds"])
    return task, results


def errors_of(outputs, actual):
    """Residuals, or calibrated probabilities of the true class."""
    if outputs.ndim == 1:
        return outputs - actual
    probabilities = apply_softmax(outputs, calibrate(outputs, actual, np.ones(len(actual))))
    return probabilities[np.arange(len(actual)), actual].clip(1e-6, 1)


class Evidence:
    """What the candidates did on one table."""

    def __init__(self, path, folder):
        self.name = path.stem
        self.task, self.results = cross_validated(path, folder)
        self.loss = cache(self._loss)

    def _loss(self, names):
        """The logarithm of the best blend's log loss or RMSE."""
        errors = np.column_stack([self.results[name][0] for name in names & self.results.keys()])
        loss = LogLoss() if self.task == "classification" else SquaredLoss()
        try:
            next(solve_in_memory((errors, np.ones(len(errors))), loss, 1e-3))
        except StopIteration as end:
            least = end.value.objective
        return (
            np.log(max(least, LEAST_LOG_LOSS)) if isinstance(loss, LogLoss) else np.log(least) / 2
        )

    def cost(self, name):
        """As a multiple of the first candidate's."""
        return self.results[name][1] / self.results[FIRST][1] if name in self.results else 0.0


def derive(tables):
    """The candidates in order, each with the blend's loss up to it, as a share of the first's."""
    chosen = {FIRST: 1.0}
    rest = [name for name in CANDIDATES if name != FIRST and any(t.cost(name) for t in tables)]

    def loss(names):
        return np.mean([table.loss(frozenset(names)) for table in tables])

    def worth(name):
        cost = 1 + np.mean([table.cost(name) for table in tables])
        return (loss(chosen) - loss([*chosen, name])) / cost**COST_POWER

    while rest:
        rest.remove(best := max(rest, key=worth))
        chosen[best] = float(np.exp(loss([*chosen, best]) - loss([FIRST])))
    return chosen


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument("--cache", type=Path, required=True, help="keeps the candidates' answers")
    parser.add_argument("--skip", nargs="+", default=[], help="tables to leave out")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    paths = [path for folder in options.data for path in sorted(folder.glob("*.parquet"))]
    with equal_threads(1):
        tables = [Evidence(path, options.cache) for path in paths if path.stem not in options.skip]
    by_task = {table.task: [each for each in tables if each.task == table.task] for table in tables}
    for task, alike in by_task.items():
        print(f"{task}, from {len(alike)} tables")
        for name, loss in derive(alike).items():
            print(f"  {loss:.3f} {name}")
    if options.out:
        others = {t.name: [each for each in by_task[t.task] if each is not t] for t in tables}
        options.out.write_text(json.dumps({name: [*derive(rest)] for name, rest in others.items()}))


if __name__ == "__main__":
    main()
