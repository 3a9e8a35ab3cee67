"""Gradient boosting at its defaults beside CatBoost and LightGBM at theirs, on each table.

The loss is the log loss or the RMSE. Times are processor seconds on one thread. CatBoost is slow,
so `--peers FOLDER` keeps the peers' results for the next run.
"""

import json
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import dclassify as dc
from scenarios.benchmarks.defaults import splits
from scenarios.benchmarks.harness import equal_threads, make_parser, print_table, with_means


def as_arguments(train, test):
    """X, y, X_test and y_test, with text as pandas categories and classes as numbers."""
    whole = pd.concat([train, test])
    targets = whole.filter(regex="^target")
    features, y = whole.drop(columns=targets.columns), targets.iloc[:, 0].to_numpy()
    text = features.select_dtypes(exclude="number")
    features = features.astype(dict.fromkeys(text, "category"))
    y = y if y.dtype.kind == "f" else pd.factorize(y)[0]
    return features[: len(train)], y[: len(train)], features[len(train) :], y[len(train) :]


def loss_of(model, features, y):
    """RMSE or log loss. Rows of a class that training never saw are left out."""
    if y.dtype.kind == "f":
        return float(np.sqrt(np.mean((model.predict(features) - y) ** 2)))
    seen = y < len(model.classes_)
    probabilities = model.predict_proba(features)[np.flatnonzero(seen), y[seen]]
    return float(-np.log(np.maximum(probabilities, 1e-15)).mean())


def ours(kind, X, X_test, family="GradientBoosting", **parameters):
    return getattr(dc, family + kind)(**{"random_state": 0} | parameters), X, X_test


def catboost(kind, X, X_test):
    import catboost

    text = list(X.select_dtypes("category"))
    model = getattr(catboost, f"CatBoost{kind}")(
        cat_features=text, thread_count=1, verbose=0, allow_writing_files=False
    )
    as_text, no_gaps = dict.fromkeys(text, object), dict.fromkeys(text, "?")
    return model, *(each.astype(as_text).fillna(no_gaps) for each in (X, X_test))


def lightgbm(kind, X, X_test):
    import lightgbm

    return getattr(lightgbm, f"LGBM{kind}")(n_jobs=1, verbose=-1), X, X_test


def measure(prepare, parts):
    """The mean loss over the splits, and the seconds of all their fits.

    `prepare(kind, X, X_test)` gives a "Classifier" or "Regressor", and the tables as it takes them.
    """
    losses, seconds = [], 0.0
    for part in parts:
        X, y, X_test, y_test = as_arguments(*part)
        model, X, X_test = prepare("Regressor" if y.dtype.kind == "f" else "Classifier", X, X_test)
        start = time.process_time()
        model.fit(X, y)
        seconds += time.process_time() - start
        losses.append(loss_of(model, X_test, y_test))
    return {"loss": float(np.mean(losses)), "seconds": seconds}


def peer_results(folder, name, cache=None):
    """`measure` of each peer on a table, from the folder `cache` if it is there."""
    file = cache and Path(cache, f"{name}.json")
    if file and file.exists():
        return json.loads(file.read_text())
    parts = splits(folder, name)
    results = {"CatBoost": measure(catboost, parts), "LightGBM": measure(lightgbm, parts)}
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(results))
    return results


def compare(prepare, folder, name, cache=None):
    """One line of the result table."""
    peers, own = peer_results(folder, name, cache), measure(prepare, splits(folder, name))
    ratios = {f"loss / {peer}": own["loss"] / result["loss"] for peer, result in peers.items()}
    time_ratio = own["seconds"] / peers["CatBoost"]["seconds"]
    return {"table": name} | own | ratios | {"time / CatBoost": time_ratio}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--only", nargs="+", help="tables")
    parser.add_argument("--peers", type=Path, help="a folder that keeps the peers' results")
    options = parser.parse_args()
    names = options.only or sorted(path.stem for path in options.data.glob("*.parquet"))
    with equal_threads(1):
        measure(partial(ours, n_estimators=1), splits(options.data, names[0]))  # loads the kernels
        records = [compare(ours, options.data, name, options.peers) for name in names]
    print_table("Untuned log loss or RMSE", with_means(records))


if __name__ == "__main__":
    main()
