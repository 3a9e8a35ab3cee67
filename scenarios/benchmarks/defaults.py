"""Each model at its defaults on every table in a folder, beside a constant answer.

python -m scenarios.benchmarks.defaults --data FOLDER [--models knn network rbf]
"""

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier, DummyRegressor

from dclassify.base import find_model
from scenarios.benchmarks import harness

SMALL_TABLE_ROWS = 1000  # a fifth of fewer rows says little, so each fifth is tested in turn


def splits(folder, name):
    train, test = harness.load_split(folder, name)
    if len(train) + len(test) >= SMALL_TABLE_ROWS:
        return [(train, test)]
    table = pd.concat([train, test])
    fifth = np.arange(len(table)) % 5
    return [(table[fifth != each], table[fifth == each]) for each in range(5)]


def error(model, train, test):
    """In percent: the rows misclassified, or the variance left unexplained."""
    targets = train.filter(regex="^target").columns
    (X, y), (X_test, y_test) = (
        (part.drop(columns=targets), part[targets].squeeze(axis=1)) for part in (train, test)
    )
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    return 100 * (1 - model.fit(X, y).score(X_test, y_test))


def measure(folder, name, model_names):
    parts = splits(folder, name)
    is_numeric = pd.api.types.is_float_dtype(parts[0][0].iloc[:, -1])
    task = "regression" if is_numeric else "classification"
    models = {"constant": DummyRegressor() if is_numeric else DummyClassifier()}
    models |= {each: find_model(each, task)() for each in model_names}
    errors = {
        each: round(np.mean([error(model, *part) for part in parts]), 2)
        for each, model in models.items()
    }
    return {"table": name, "task": task, **errors}


def main():
    parser = harness.make_parser(__doc__)
    parser.add_argument("--models", nargs="+", default=["knn", "network", "rbf"])
    options = parser.parse_args()
    names = sorted(path.stem for path in options.data.glob("*.parquet"))
    with harness.equal_threads(options.threads):
        records = [measure(options.data, name, options.models) for name in names]
    harness.print_table("Test error at the defaults, %", records)


if __name__ == "__main__":
    main()
