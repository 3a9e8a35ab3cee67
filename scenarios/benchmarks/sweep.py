"""A sweep of 24 forests and SVMs on letter against GridSearchCV, and killed halfway."""

import multiprocessing
import tempfile
import time
from pathlib import Path

from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import dclassify as dc
from scenarios.benchmarks.harness import equal_threads, load_split, make_parser, print_table, timed

SIZES = [25, 50, 100]
TREES = {"max_features": [2, 4], "max_depth": [16, None]}
SVMS = {"C": [1, 10, 100], "gamma": [0.03, 0.06, 0.12, 0.25]}
FOLDS = dc.Folds(5)  # both sides get the same ones


def prefixed(prefix, grid):
    return {f"{prefix}__{name}": values for name, values in grid.items()}


def our_search(checkpoint=None):
    forests = {"n_estimators": SIZES, **prefixed("estimator", TREES)}
    candidates = [(dc.BaggingClassifier(), forests), (dc.SVC(), SVMS)]
    return dc.Sweep(candidates, cv=FOLDS, scoring="accuracy", checkpoint=checkpoint)


def their_search(threads):
    forests = prefixed("model", {"n_estimators": SIZES, **TREES})
    grids = [
        {"model": [RandomForestClassifier(random_state=0)], "scale": ["passthrough"], **forests},
        {"model": [SVC()], **prefixed("model", SVMS)},
    ]
    pipeline = Pipeline([("scale", StandardScaler()), ("model", SVC())])
    return GridSearchCV(pipeline, grids, cv=FOLDS, n_jobs=threads)


def fit(side, threads, X, y):
    """Worker processes are started inside the time, as those of GridSearchCV are."""
    if side == "scikit-learn":
        return their_search(threads).fit(X, y)
    with dc.connect(workers=threads if side == "workers" else None):
        return our_search().fit(X, y)


def compare(options):
    train, test = load_split(options.data, "letter")
    X, y = train.drop(columns="target"), train["target"]
    dc.Sweep([dc.BaggingClassifier(n_estimators=2), dc.SVC()], cv=2).fit(
        X[:999], y[:999]
    )  # compiles
    records = []
    for name in options.sides:
        seconds, search = timed(fit, name, options.threads, X, y)
        scores = {
            "best score, %": 100 * search.best_score_,
            "test accuracy, %": 100 * search.score(test[X.columns], test["target"]),
        }
        records.append({"side": name, "seconds": seconds, **scores})
        records[-1]["time over the first"] = seconds / records[0]["seconds"]
    print_table("24 candidates x 5 folds, and the refit", records)


def run_with_checkpoint(options, folder):
    with equal_threads(options.threads):
        return our_search(folder).fit(load_split(options.data, "letter")[0], "target")


def finished_fits(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).glob("trial-*.dcm")}


def resume(options):
    n_fits = 5 * (1 + 4 + 12)  # the baseline, one forest for each three sizes, and the SVMs
    with tempfile.TemporaryDirectory() as folder:
        context = multiprocessing.get_context("spawn")
        process = context.Process(target=run_with_checkpoint, args=(options, folder))
        process.start()
        while len(finished_fits(folder)) < n_fits / 2 and process.is_alive():
            time.sleep(0.1)
        process.kill()
        process.join()
        before = finished_fits(folder)
        sweep = run_with_checkpoint(options, folder)
        after = finished_fits(folder)
    record = {
        "fits before the kill": len(before),
        "fits after it": len(after) - len(before),
        "repeated": sum(after[path] != written for path, written in before.items()),
        "best score, %": 100 * sweep.best_score_,
    }
    print_table("Killed halfway and started again", [record])


def main():
    parts, sides = {"speed": compare, "resume": resume}, ["threads", "workers", "scikit-learn"]
    parser = make_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sides", nargs="+", choices=sides, default=sides)
    options = parser.parse_args()
    with equal_threads(options.threads):
        for part in options.parts:
            parts[part](options)


if __name__ == "__main__":
    main()
