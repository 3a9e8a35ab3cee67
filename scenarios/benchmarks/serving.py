"""After training: contributions beside XGBoost, one row beside LightGBM, a cold start, and ONNX."""

import json
import os
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import dclassify as dc
from scenarios.benchmarks.harness import equal_threads, load_split, make_parser, print_table, timed

COLD_START = """
import json, re, sys, dclassify as dc
getattr(dc, sys.argv[1])(sys.argv[2]).predict_proba(json.loads(sys.argv[3]))
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def onnx_inputs(session, rows):
    inputs = {}
    for name in (each.name for each in session.get_inputs()):
        column = rows[name]
        if column.dtype.kind == "M":
            column = (column - pd.Timestamp(0)).dt.total_seconds()
        is_number = column.dtype.kind in "fiub"
        inputs[name] = column.to_numpy(float) if is_number else column.to_numpy(object, na_value="")
    return inputs


def cpu_time():
    """Of this process and of the children that have ended."""
    return sum(os.times()[:4])


def cpu_seconds(function, *arguments, **options):
    """The lesser of two calls."""
    return min(timeit.repeat(partial(function, *arguments, **options), "pass", cpu_time, 2, 1))


def boosted(train, depth=6):
    """100 trees of this depth."""
    model = dc.GradientBoostingClassifier(
        n_estimators=100,
        learning_rate=0.1,
        max_depth=depth,
        max_leaf_nodes=None,
        min_samples_leaf=5,
        early_stopping=False,
        n_folds=1,
        random_state=0,
    )
    return model.fit(train, "target")


def tables(options, name):
    train, test = load_split(options.data, name)
    return train[: options.rows], test.drop(columns="target")


def for_peers(train, test):
    """The features with one set of categories, and the labels as numbers."""
    both = pd.concat([train.drop(columns="target"), test])
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    return both[: len(train)], pd.factorize(train["target"])[0], both[len(train) :]


def compare_contributions(options):
    import xgboost

    records = []
    for name, depth in (("adult", 6), ("flights", 6), ("adult", 10)):
        train, test = tables(options, name)
        model, rows = boosted(train, depth), test[:1000]
        X, y, peers_rows = for_peers(train, rows)
        peer = xgboost.XGBClassifier(
            n_estimators=100,
            learning_rate=0.1,
            max_depth=depth,
            min_child_weight=0.3,
            enable_categorical=True,
            n_jobs=options.threads,
        )
        booster = peer.fit(X, y).get_booster()
        matrix = xgboost.DMatrix(peers_rows, enable_categorical=True)
        ours = cpu_seconds(dc.explain, model, rows)
        theirs = cpu_seconds(booster.predict, matrix, pred_contribs=True)
        leaves = int((model.forest_.column < 0).sum())
        peers_leaves = sum(tree.count("leaf=") for tree in booster.get_dump())
        records.append(
            {"table": name, "depth": depth, "leaves": leaves, "XGBoost's leaves": peers_leaves}
            | {"CPU s": ours, "XGBoost, CPU s": theirs}
            | {"ratio per leaf": (theirs / peers_leaves) / (ours / leaves)}
        )
    print_table("Contributions of 1,000 rows", records)


def compare_sampling(options):
    train, test = tables(options, "adult")
    model = dc.NeuralNetworkClassifier(random_state=0).fit(train[:3000], "target")
    explain = partial(dc.explain, model, test[:50], background=train)
    reference = explain(n_samples=1000, random_state=1).drop(columns="baseline")
    records = []
    for n_samples in (16, 64, 256):
        seconds, found = timed(explain, n_samples=n_samples)
        found = found.drop(columns="baseline")
        error = np.linalg.norm(found - reference) / np.linalg.norm(reference)
        is_same = found.abs().idxmax(axis=1) == reference.abs().idxmax(axis=1)
        records.append(
            {"n_samples": n_samples, "ms a row": 1e3 * seconds / len(found)}
            | {"relative error": error, "same largest": is_same.mean()}
        )
    print_table("Sampled contributions of a neural network, beside 1,000 samples", records)


def compare_one_row(options):
    import lightgbm

    train, test = tables(options, "adult")
    model, row = boosted(train), json.loads(test.iloc[0].to_json())
    X, y, peers_rows = for_peers(train, test[:1])
    booster = lightgbm.LGBMClassifier(max_depth=6, verbose=-1).fit(X, y).booster_
    codes = peers_rows.apply(lambda c: c.cat.codes if c.dtype == "category" else c).to_numpy(float)
    with tempfile.TemporaryDirectory() as folder:
        dc.save(model, path := Path(folder, "m.dcm"))
        calls = {
            "the estimator, a dict": partial(model.predict_proba, row),
            "the estimator, a Series": partial(model.predict_proba, test.iloc[0]),
            "load_predictor, a dict": partial(dc.load_predictor(path).predict_proba, row),
            "LightGBM, an encoded array": partial(booster.predict, codes, num_threads=1),
            "LightGBM, a frame": partial(booster.predict, peers_rows, num_threads=1),
        }
        times = {way: timeit.repeat(call, number=1, repeat=300) for way, call in calls.items()}
        print_table("One row", [{"way": w, "ms": 1e3 * np.median(t)} for w, t in times.items()])
        records = []
        for loader in ("load_predictor", "load"):
            command = [sys.executable, "-c", COLD_START, loader, path, json.dumps(row)]
            run = partial(subprocess.run, command, check=True, capture_output=True)
            wall, ended = timed(run)
            seconds = {"s": wall, "CPU s": cpu_seconds(run)}
            records.append({"with": loader, **seconds, "peak MB": int(ended.stdout) * 1024 / 1e6})
        print_table("Start Python, import, load and answer", records)


def compare_onnx(options):
    import onnxruntime

    records, random = [], np.random.default_rng(0)
    for name in ("adult", "flights"):
        train, test = tables(options, name)
        rows = test[:2000].astype(dict.fromkeys(test.select_dtypes(exclude="number"), "str"))
        for column in rows.select_dtypes(exclude="number"):
            rows.loc[random.random(len(rows)) < 0.05, column] = "never seen"
        rows = rows.mask(random.random(rows.shape) < 0.05)
        calibrated = dc.CalibratedClassifier(boosted(train[:-2000]), cv="prefit")
        calibrated.fit(train[-2000:], "target")
        threshold = dc.ThresholdClassifier(calibrated, threshold=0.3, cv="prefit")
        models = {
            "calibrated gradient boosting, threshold": threshold.fit(train[-2000:], "target"),
            "bagging": dc.BaggingClassifier(n_estimators=20, random_state=0).fit(train, "target"),
            "boosting": dc.BoostingClassifier(n_estimators=20, random_state=0).fit(train, "target"),
        }
        for kind, model in models.items():
            with tempfile.TemporaryDirectory() as folder:
                dc.to_onnx(model, path := Path(folder, "m.onnx"))
                settings = onnxruntime.SessionOptions()
                settings.intra_op_num_threads = options.threads
                session = onnxruntime.InferenceSession(path, settings)
            seconds, (labels, found) = timed(session.run, None, onnx_inputs(session, rows))
            records.append(
                {"table": name, "model": kind, "ms a row": 1e3 * seconds / len(rows)}
                | {"largest difference": np.abs(found - model.predict_proba(rows)).max()}
                | {"other labels": int((labels != model.predict(rows)).sum())}
            )
    print_table("onnxruntime, with 5% gaps and 5% unseen levels", records)


def main():
    parts = {
        "contributions": compare_contributions,
        "sampling": compare_sampling,
        "row": compare_one_row,
        "onnx": compare_onnx,
    }
    parser = make_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rows", type=int, default=10_000, help="to train on")
    options = parser.parse_args()
    with equal_threads(options.threads):
        for part in options.parts:
            parts[part](options)


if __name__ == "__main__":
    main()
