"""SVC and SVR beside their peers, the kernel loop beside BLAS, and both on one and two workers.

python -m scenarios.benchmarks.svm --data FOLDER [--tables NAME ...] [--peers NAME ...]
python -m scenarios.benchmarks.svm --data FOLDER --parts rate scaling one-pair learned
"""

import importlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.datasets import make_classification
from sklearn.metrics import accuracy_score, r2_score

import dclassify as dc
from dclassify.svm.formulations import CClassification, Solver
from dclassify.svm.kernel import Kernel
from scenarios.benchmarks import harness
from scenarios.benchmarks.defaults import error, splits
from scenarios.synthetic import make_arrays

PEERS = {"intelex": "sklearnex.svm", "scikit-learn": "sklearn.svm"}


@dataclass(frozen=True)
class Case:
    C: float
    gamma: float | str
    scaling: tuple[int, int] | None  # the range of the numeric columns; None standardises them
    n_rows: int | None = None
    machine: str = "SVC"


CASES = {
    "satimage": Case(16, 1, (-1, 1)),
    "letter_statlog": Case(16, 4, (-1, 1)),
    "shuttle": Case(2048, 8, (-1, 1)),
    "adult": Case(1, "scale", None),
    "covertype_sample": Case(10, 8, (0, 1), n_rows=50_000),
    "california_housing": Case(10, "scale", None, machine="SVR"),
    "noisy_labels": Case(1, "scale", None),
}
MAX_TEST_ROWS = 20_000
LEARNED_ROWS = 5000
REPEAT_BELOW = 2.0  # seconds; a quicker call is timed three times


def noisy_labels():
    """40,000 x 20 to train on. A fifth of the labels is drawn at random."""
    X, y = make_classification(50_000, 20, n_informative=10, flip_y=0.2, random_state=0)
    table = pd.DataFrame(X).add_prefix("x").assign(target=y)
    return table[:40_000], table[40_000:]


def prepare(folder, name, case):
    """Training and test matrices and targets, the same for every library."""
    train, test = noisy_labels() if name == "noisy_labels" else harness.load_split(folder, name)
    n_train = len(train[: case.n_rows])
    table = pd.concat([train[:n_train], test[:MAX_TEST_ROWS]], ignore_index=True)
    y = table.pop("target").to_numpy()
    numbers = table.select_dtypes("number").astype(float)
    known = numbers[:n_train]
    numbers = numbers.fillna(known.mean())
    if case.scaling is None:
        numbers = (numbers - known.mean()) / known.std()
    else:
        low, high = case.scaling
        span = (known.max() - known.min()).replace(0, 1)
        numbers = low + (high - low) * (numbers - known.min()) / span
    table[numbers.columns] = numbers
    X = np.ascontiguousarray(pd.get_dummies(table), np.float32)
    if case.machine == "SVR":
        y = (y - y[:n_train].mean()) / y[:n_train].std()
    else:
        y = pd.factorize(y, sort=True)[0]
    return X[:n_train], y[:n_train], X[n_train:], y[n_train:]


def make_model(library, case, threads):
    settings = {"C": case.C, "gamma": case.gamma}
    if library == "dclassify":
        return getattr(dc, case.machine)(scale=None, **settings)
    if library == "intelex":
        settings["n_jobs"] = threads
    return getattr(importlib.import_module(PEERS[library]), case.machine)(**settings)


def best_time(function, *arguments):
    seconds, result = harness.timed(function, *arguments)
    if seconds < REPEAT_BELOW:
        seconds = min(seconds, harness.timed(function, *arguments, repeats=2)[0])
    return seconds, result


def measure(model, X, y, X_test, y_test):
    some = slice(None, None, len(X) // 300)
    model.fit(X[some], y[some]).predict(X[some])  # loads or compiles code
    fit, model = best_time(model.fit, X, y)
    predict, predicted = best_time(model.predict, X_test)
    score = accuracy_score if is_classifier(model) else r2_score
    return {"fit s": fit, "predict s": predict, "score %": 100 * score(y_test, predicted)}


def compare(options):
    tables = []
    for name in options.tables:
        data, results = prepare(options.data, name, CASES[name]), {}
        for library in ["dclassify", *options.peers]:
            with harness.equal_threads(options.threads):
                results[library] = measure(make_model(library, CASES[name], options.threads), *data)
        records = [{"library": library, **result} for library, result in results.items()]
        harness.print_table(f"{name}, {data[0].shape[0]:,} x {data[0].shape[1]}", records)
        tables.append(results)
    if options.peers:
        rivals = [[peer] for peer in options.peers] + [options.peers] * (len(options.peers) > 1)
        harness.print_table("The peer's time over ours", [speedups(tables, p) for p in rivals])


def speedups(tables, peers):
    """Against whichever of `peers` is faster on each table."""
    record = {"peer": " or ".join(peers)}
    for stage in ("fit", "predict"):
        key = f"{stage} s"
        ratios = [min(of[peer][key] for peer in peers) / of["dclassify"][key] for of in tables]
        record[f"{stage}, geometric mean"] = harness.geometric_mean(ratios)
        record[f"{stage}, least"] = min(ratios)
    return record


def rate(options):
    """Gaussian kernel sums on one thread. A column counts as one multiply-add, as in a product."""
    random, records = np.random.default_rng(0), []
    with harness.equal_threads(1):
        square = random.random((2048, 2048), np.float32)
        peak = 2 * len(square) ** 3 / best_time(np.matmul, square, square)[0] / 1e9
        for width in (4, 16, 64, 256, 1024):
            X = random.random((4096, width), np.float32)
            kernel, factors = Kernel("rbf", 1 / width), np.ones(len(X))
            nanoseconds = 1e9 * best_time(kernel.expand, X, X, factors)[0] / len(X) ** 2
            records.append(
                {
                    "columns": width,
                    "ns a value": nanoseconds,
                    "BLAS and exp, ns": 1e9 * best_time(sums_by_blas, X)[0] / len(X) ** 2,
                    "GFLOP/s": 2 * width / nanoseconds,
                    "% of the product's": 100 * 2 * width / nanoseconds / peak,
                }
            )
    harness.print_table(f"The kernel loop; a float32 product runs at {peak:.0f} GFLOP/s", records)


def sums_by_blas(X):
    """The least that the usual way costs: a product, `exp` and a sum, on cache-sized tiles."""
    tiles = np.split(X / np.float32(np.sqrt(X.shape[1])), len(X) // 256)
    ones = np.ones(256, np.float32)
    return [sum(np.exp(tile @ other.T) @ ones for other in tiles) for tile in tiles]


def scaling(options):
    """Nine overlapping classes of 10,000 rows: 36 pairs, none of which rules the time."""
    X, y = make_classification(
        90_000, 20, n_informative=12, n_classes=9, flip_y=0.1, random_state=0
    )
    model = dc.SVC(C=10)
    records = []
    for workers in (1, 2):
        with dc.connect(workers=workers, threads=1):
            model.fit(X[::8], y[::8])  # loads the kernels on every worker
            records.append({"workers": workers, "fit s": harness.timed(model.fit, X, y)[0]})
        records[-1]["speed-up"] = records[0]["fit s"] / records[-1]["fit s"]
    harness.print_table("Class pairs on workers of one thread", records)


def one_pair(options):
    """A two-class machine that is large enough to be spread, beside the solver of small ones."""
    X, y = make_arrays(200_000, seed=1)
    model = dc.SVC(scale=None, gamma=1 / X.shape[1])
    with harness.equal_threads(options.threads):
        solver = CClassification(Solver(Kernel("rbf", model.gamma), model.tol), model.C)
        seconds, whole = harness.timed(solver.fit, X, 1.0 - 2 * y, np.ones(len(y)))
    print(f"In one process on {options.threads} threads: {seconds:.1f} s")
    records = []
    for workers in (1, 2):
        with dc.connect(workers=workers, threads=1):
            model.fit(X[:5000], np.arange(5000) % 4)  # loads the kernels on every worker
            records.append({"workers": workers, "fit s": harness.timed(model.fit, X, y)[0]})
        records[-1]["speed-up"] = records[0]["fit s"] / records[-1]["fit s"]
        records[-1]["objective's error"] = abs(model.objective_[0] / whole.objective - 1)
    harness.print_table("One machine on workers of one thread", records)


def learned(options):
    """The default scaling beside learned scales, on every table in the folder with one target."""
    records = []
    for path in sorted(options.data.glob("*.parquet")):
        parts = [(a[:LEARNED_ROWS], b[:MAX_TEST_ROWS]) for a, b in splits(options.data, path.stem)]
        if (target := parts[0][0].get("target")) is None:
            continue
        machine = dc.SVR if pd.api.types.is_float_dtype(target) else dc.SVC
        with harness.equal_threads(options.threads):
            errors = {
                scale: np.mean([error(machine(scale=scale), *part) for part in parts])
                for scale in ("robust", "learned")
            }
        records.append({"table": path.stem, **errors})
    harness.print_table("Test error by `scale`, %", records)


PARTS = {
    "compare": compare,
    "rate": rate,
    "scaling": scaling,
    "one-pair": one_pair,
    "learned": learned,
}


def main():
    parser = harness.make_parser(__doc__)
    parser.add_argument("--tables", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    for part in options.parts:
        PARTS[part](options)


if __name__ == "__main__":
    main()
