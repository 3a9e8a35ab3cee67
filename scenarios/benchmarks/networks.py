"""The neural network beside scikit-learn's MLP; accuracy and growth of both kinds of network.

python -m scenarios.benchmarks.networks --data FOLDER [--parts speed accuracy growth]
"""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

import dclassify as dc
from scenarios.benchmarks import harness
from scenarios.synthetic import make_arrays

SEEDS = range(5)


def as_arrays(folder, name):
    """Standardised float32 arrays, which is the peer's fastest input."""
    train, test = harness.load_split(folder, name)
    classes, y = np.unique(train.pop("target"), return_inverse=True)
    y_test = np.searchsorted(classes, test.pop("target"))
    scaler = StandardScaler().fit(train)
    X, X_test = (np.ascontiguousarray(scaler.transform(part), np.float32) for part in (train, test))
    return X, y, X_test, y_test


def measure(model, X, y, X_test, y_test):
    model.fit(X[:500], y[:500]).predict(X[:500])  # loads or compiles code
    fit, _ = harness.timed(model.fit, X, y)
    predict, predicted = harness.timed(model.predict, X_test)
    return {"fit s": fit, "predict s": predict, "error %": 100 * np.mean(predicted != y_test)}


def speed(options):
    """Each library at its defaults, which for both is one layer of 100 units."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in ("letter", "covertype_sample"):
        data = as_arrays(options.data, name)
        models = {"dclassify": dc.NeuralNetworkClassifier, "scikit-learn": MLPClassifier}
        records = [
            {"library": library, **measure(model(random_state=0), *data)}
            for library, model in models.items()
        ]
        for record in records:
            record["share of the peer's time"] = record["fit s"] / records[-1]["fit s"]
        harness.print_table(f"{name}, {len(data[0]):,} x {data[0].shape[1]}", records)


def accuracy(options):
    cases = [("letter", dc.NeuralNetworkClassifier(random_state=seed)) for seed in SEEDS]
    cases += [(name, dc.RBFNetworkClassifier()) for name in ("letter", "satimage")]
    records = []
    for name, model in cases:
        train, test = harness.load_split(options.data, name)
        error = 1 - model.fit(train, "target").score(test, "target")
        records.append({"table": name, "model": model, "error %": 100 * error})
    harness.print_table("Test error on the published splits", records)


def growth(options):
    cases = [
        (dc.NeuralNetworkClassifier(random_state=0), 10_000),
        (dc.NeuralNetworkClassifier(random_state=0), 300_000),
        (dc.NeuralNetworkClassifier(solver="rprop", max_iter=50, random_state=0), 30_000),
        (dc.RBFNetworkClassifier(), 30_000),
    ]
    warnings.simplefilter("ignore", ConvergenceWarning)
    test, records = make_arrays(50_000, seed=0), []
    for model, n_rows in cases:
        small, large = (
            measure(model, *make_arrays(n, seed=1), *test) for n in (n_rows, 10 * n_rows)
        )
        records.append(
            {
                "model": " ".join(repr(model).split()),
                "rows": f"{n_rows:,}",
                "fit s": small["fit s"],
                "error %": small["error %"],
                "fit s, 10x": large["fit s"],
                "error %, 10x": large["error %"],
                "time ratio": large["fit s"] / small["fit s"],
            }
        )
    harness.print_table("Ten times the rows, 16 columns", records)


def main():
    parts = {part.__name__: part for part in (speed, accuracy, growth)}
    parser = harness.make_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    with harness.equal_threads(options.threads):
        for name in options.parts:
            parts[name](options)


if __name__ == "__main__":
    main()
