"""Calibration and intervals on new rows: are the probabilities honest, and do intervals cover?"""

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import dclassify as dc
from scenarios.benchmarks.harness import equal_threads, load_split, make_parser, print_table


def compare_calibration(options):
    learners = {
        "boosting": dc.BoostingClassifier(random_state=0),
        "svm": dc.SVC(),
        "bagging": dc.BaggingClassifier(random_state=0),
    }
    records = []
    for table in ("adult", "flights"):
        train, test = load_split(options.data, table)
        for name, learner in learners.items():
            model = dc.CalibratedClassifier(learner, random_state=0)
            found = dc.evaluate(model.fit(train[: options.rows], "target"), test)
            before = dc.evaluate(learner.fit(train[: options.rows], "target"), test)
            errors = {"before": before.calibration_error, "after": found.calibration_error}
            loss = found.measures["log_loss"]
            records.append({"table": table, "learner": name, **errors, "log loss": loss})
    print_table("Expected calibration error", records)


def compare_intervals(options):
    records = []
    for name in ("abalone", "california_housing", "energy_efficiency"):
        table = pd.read_parquet(options.data / f"{name}.parquet")
        target, *others = table.filter(regex="^target")
        splits = []
        for seed in range(options.splits):
            train, test = train_test_split(table.drop(columns=others), random_state=seed)
            model = dc.IntervalRegressor(random_state=seed).fit(train, target)
            found = dc.evaluate(model, test).measures
            errors = np.abs(test[target] - model.predict(test))
            constant = 2 * np.quantile(errors, found["coverage"])
            splits.append([100 * found["coverage"], found["interval_width"], constant])
        names = ["coverage, %", "mean width", "constant width of that coverage"]
        records.append({"table": name, **dict(zip(names, np.mean(splits, axis=0), strict=True))})
    print_table("90% intervals", records)


def main():
    parts = {"calibration": compare_calibration, "intervals": compare_intervals}
    parser = make_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rows", type=int, default=20_000, help="to train on, for calibration")
    parser.add_argument("--splits", type=int, default=5)
    options = parser.parse_args()
    with equal_threads(options.threads):
        for part in options.parts:
            parts[part](options)


if __name__ == "__main__":
    main()
