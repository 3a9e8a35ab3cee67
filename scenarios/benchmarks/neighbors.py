"""k-NN beside scikit-learn and scikit-learn-intelex, and its growth with the number of rows.

python -m scenarios.benchmarks.neighbors --data FOLDER [--parts speed accuracy growth]
"""

import importlib
from functools import partial

import numpy as np
from sklearn.preprocessing import MinMaxScaler

import dclassify as dc
from scenarios.benchmarks import harness
from scenarios.synthetic import make_arrays

PEERS = {"scikit-learn": "sklearn.neighbors", "intelex": "sklearnex.neighbors"}
TABLES = ("skin", "covertype_sample")
REPEATS = 3
REPEAT_SECONDS = 3  # slower runs are not repeated


def as_arrays(folder, name):
    """Training and test arrays scaled to 0-1, the same for every library."""
    train, test = harness.load_split(folder, name)
    classes, y = np.unique(train.pop("target"), return_inverse=True)
    y_test = np.searchsorted(classes, test.pop("target"))
    scaler = MinMaxScaler().fit(train)
    X, X_test = (np.ascontiguousarray(scaler.transform(part)) for part in (train, test))
    return X, y, X_test, y_test


def contenders(threads):
    """Each peer searches as it chooses, and also by a k-d tree, which it may wrongly pass over."""
    yield "dclassify", partial(dc.KNeighborsClassifier, scale=None)
    for library, module in PEERS.items():
        model = partial(importlib.import_module(module).KNeighborsClassifier, n_jobs=threads)
        yield library, model
        yield f"{library}, k-d tree", partial(model, algorithm="kd_tree")


def measure(make_model, X, y, X_test, y_test):
    """Our index is built by the first prediction, so that one is timed apart."""
    make_model().fit(X[::50], y[::50]).predict(X_test[:300])  # loads or compiles code
    runs = []
    while len(runs) < REPEATS and np.sum(runs) < REPEAT_SECONDS:
        fit, model = harness.timed(make_model().fit, X, y)
        first, predicted = harness.timed(model.predict, X_test)
        runs.append((fit, first, harness.timed(model.predict, X_test)[0]))
    fit, first, later = np.min(runs, axis=0)
    error = 100 * np.mean(predicted != y_test)
    return {"fit s": fit, "first predict s": first, "later predict s": later, "error %": error}


def speed(options):
    for name in TABLES:
        data = as_arrays(options.data, name)
        records = [
            {"library": library, **measure(make_model, *data)}
            for library, make_model in contenders(options.threads)
        ]
        shape = f"{len(data[0]):,} x {data[0].shape[1]}"
        harness.print_table(f"{name}, {shape}, {len(data[2]):,} queries", records)


def accuracy(options):
    train, test = harness.load_split(options.data, "letter")
    records = []
    for scale in ("minmax", "standard", None):
        model = dc.KNeighborsClassifier(1, scale=scale).fit(train, "target")
        records.append({"scale": scale, "error %": 100 * (1 - model.score(test, "target"))})
    harness.print_table("One neighbour on letter", records)


def growth(options):
    records = []
    for n_columns in (3, 16):
        queries = make_arrays(2_000, n_columns, seed=0)
        for n_rows in (100_000, 1_000_000):
            data = (*make_arrays(n_rows, n_columns, seed=1), *queries)
            result = measure(dc.KNeighborsClassifier, *data)
            records.append({"columns": n_columns, "rows": f"{n_rows:,}", **result})
    harness.print_table("Ten times the rows, 2,000 queries", records)


def main():
    parts = {part.__name__: part for part in (speed, accuracy, growth)}
    parser = harness.make_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    for module in PEERS.values() if "speed" in options.parts else ():
        importlib.import_module(module)  # their thread pools must be loaded to be limited
    with harness.equal_threads(options.threads):
        for name in options.parts:
            parts[name](options)


if __name__ == "__main__":
    main()
