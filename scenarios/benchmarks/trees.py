"""Bagged and boosted trees beside scikit-learn-intelex, XGBoost and scikit-learn.

python -m scenarios.benchmarks.trees --data FOLDER [PART ...]

Every time runs from the same DataFrame to a fitted model or to labels. The peers take neither text
nor (but for XGBoost) gaps, so their time includes numbering the levels and filling in medians.
"""

import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time

import dask
import numpy as np
import pandas as pd
import psutil

import dclassify as dc
from dclassify.data.table import Table
from dclassify.engine import gather
from dclassify.trees.context import prepare
from dclassify.trees.kernels.level import count_level
from dclassify.trees.settings import Settings
from scenarios.benchmarks.harness import (
    equal_threads,
    geometric_mean,
    load_split,
    make_parser,
    print_table,
    timed,
)
from scenarios.synthetic import make_arrays, make_frame

TREES = {"letter": 100, "four_classes": 32, "covertype_sample": 100, "flights": 50, "synthetic": 10}
FORESTS = [("sqrt", 16), (None, 12)]  # columns per split, and depth
ROUNDS = 100
ADABOOST_ROUNDS = {"covertype_sample": 10, "flights": 5, "synthetic": 1}
BOOSTED_DEPTH = 6


class Peer:
    """Another library's estimator, behind the least preparation that lets it read a table."""

    def __init__(self, estimator, fills_gaps=False):
        self.estimator, self.fills_gaps = estimator, fills_gaps

    def fit(self, table, target):
        features = table.drop(columns=target)
        labels, self.classes = pd.factorize(table[target])
        text = features.select_dtypes(exclude="number")
        self.levels = {name: pd.Index(text[name].dropna().unique()) for name in text}
        self.columns = list(features)
        gappy = features.loc[:, features.isna().any()] if self.fills_gaps else features.iloc[:, :0]
        self.medians = gappy.median(numeric_only=True).to_dict()
        self.estimator.fit(self._numbers(features), labels)
        return self

    def predict(self, table):
        return self.classes[self.estimator.predict(self._numbers(table[self.columns]))]

    def _numbers(self, features):
        codes = {name: levels.get_indexer(features[name]) for name, levels in self.levels.items()}
        return features.assign(**codes).fillna(self.medians).to_numpy(np.float32)


def bagged(n_trees, max_features, depth):
    tree = dc.DecisionTreeClassifier(max_depth=depth, max_features=max_features)
    return dc.BaggingClassifier(tree, n_trees, voting="soft", random_state=0)


def boosted(n_rounds, depth):
    tree = dc.DecisionTreeClassifier(max_depth=depth)
    return dc.BoostingClassifier(tree, n_rounds, random_state=0)


def peer_forests(n_trees, max_features, depth, n_columns, threads):
    from sklearnex.ensemble import RandomForestClassifier
    from xgboost import XGBRFClassifier

    shared = {"n_estimators": n_trees, "max_depth": depth, "n_jobs": threads, "random_state": 0}
    drawn = (math.isqrt(n_columns) + 0.01) / n_columns if max_features else 1.0
    return {
        "intelex": Peer(RandomForestClassifier(max_features=max_features, **shared), True),
        "XGBoost": Peer(XGBRFClassifier(subsample=0.632, colsample_bynode=drawn, **shared)),
    }


def accuracy(labels, test):
    return 100 * float(np.mean(np.asarray(labels) == test["target"].to_numpy()))


def measure(model, train, test):
    """Seconds to fit, seconds to predict, and the accuracy."""
    fitting, _ = timed(model.fit, train, "target")
    if fitting < 1:
        fitting = min(fitting, timed(model.fit, train, "target", repeats=2)[0])
    predicting, labels = timed(model.predict, test, repeats=3)
    return fitting, predicting, accuracy(labels, test)


def tables(options, among=TREES):
    for name in options.tables:
        if name == "four_classes" and name in among:
            yield name, make_frame(35_000, 9, 4, seed=1), make_frame(20_000, 9, 4, seed=0)
        elif name in among:
            yield name, *load_split(options.data, name)


def compared(found):
    """Cells of seconds and accuracy by library, and the fastest peer's time over ours."""
    cells = {f"{who}, s (%)": "" for who in ("dclassify", "intelex", "XGBoost")}
    cells |= {f"{who}, s (%)": f"{each[0]:.3g} ({each[1]:.2f})" for who, each in found.items()}
    fastest = min(each[0] for who, each in found.items() if who != "dclassify")
    return cells | {"ratio": fastest / found["dclassify"][0]}


def bagging(options):
    fits, predictions = [], []
    for name, train, test in tables(options):
        for max_features, depth in FORESTS:
            size = (TREES[name], max_features, depth)
            models = peer_forests(*size, train.shape[1] - 1, options.threads)
            if train["target"].nunique() > 2 and not options.all_peers:
                del models["XGBoost"]  # it grows a tree per class, and is far behind
            found = {who: measure(model, train, test) for who, model in models.items()}
            ours = measure(bagged(*size), train, test)
            found = {"dclassify": ours} | found
            job = {"table": name, "trees": size[0], "columns": max_features or "all"}
            job |= {"depth": depth}
            fits.append(job | compared({who: (each[0], each[2]) for who, each in found.items()}))
            predictions.append(job | compared({who: each[1:] for who, each in found.items()}))
    print_table("Bagging: fitting, with test accuracy", fits)
    print(f"\nGeometric mean of the ratios: {geometric_mean(r['ratio'] for r in fits):.2f}")
    print_table("Bagging: predicting the test rows", predictions)


def wide(options):
    from sklearn.tree import DecisionTreeClassifier

    features, classes = make_arrays(300, 10_000, seed=1)
    models = {"dclassify": dc.DecisionTreeClassifier(), "scikit-learn": DecisionTreeClassifier()}
    record = {
        f"{who}, s": timed(model.fit, features, classes, repeats=2)[0]
        for who, model in models.items()
    }
    print_table("One tree on 300 x 10,000", [record])


def boosting(options):
    """A round's cost leaves out what a fit of one round costs, such as binning."""
    from xgboost import XGBClassifier

    def theirs(n_rounds, depth):
        return Peer(XGBClassifier(n_estimators=n_rounds, max_depth=depth, n_jobs=options.threads))

    records = []
    for name, train, test in tables(options, ("flights", "synthetic")):
        for depth in options.depths:
            n_rounds = ROUNDS  # if ours stops early, XGBoost gets as many
            for who, make in (("dclassify", boosted), ("XGBoost", theirs)):
                first, _ = timed(make(1, depth).fit, train, "target")
                model = make(n_rounds, depth)
                fitting, predicting, right = measure(model, train, test)
                n_rounds = len(model.estimators_) if make is boosted else n_rounds
                job = {"table": name, "depth": depth, "library": who, "rounds": n_rounds}
                a_round = {
                    "fit, s": fitting,
                    "a round, ms": 1e3 * (fitting - first) / (n_rounds - 1),
                }
                records.append(job | a_round | {"predict, s": predicting, "accuracy, %": right})
    print_table("Boosting beside XGBoost's hist", records)


def adaboost(options):
    """Its rounds take equal time, so a few stand for all. It can use only one thread."""
    from sklearn.ensemble import AdaBoostClassifier
    from sklearn.tree import DecisionTreeClassifier

    records = []
    for name, train, test in tables(options, ADABOOST_ROUNDS):
        few, tree = ADABOOST_ROUNDS[name], DecisionTreeClassifier(max_depth=BOOSTED_DEPTH)
        peer = Peer(AdaBoostClassifier(tree, n_estimators=few, random_state=0), fills_gaps=True)
        theirs = timed(peer.fit, train, "target")[0] / few
        seconds, model = timed(boosted(ROUNDS, BOOSTED_DEPTH).fit, train, "target")
        ours = seconds / len(model.estimators_)
        times = {
            "dclassify, ms": 1000 * ours,
            "AdaBoost, ms": 1000 * theirs,
            "ratio": theirs / ours,
        }
        right = {
            "dclassify, %": accuracy(model._prefix(few).predict(test), test),
            "AdaBoost, %": accuracy(peer.predict(test), test),
        }
        records.append({"table": name} | times | {"after rounds": few} | right)
    print_table("Boosting: whole fit per round, beside AdaBoost", records)


def errors(options):
    tree = dc.DecisionTreeClassifier
    jobs = [
        ("letter", "one tree", tree()),
        ("letter", "100 bagged", dc.BaggingClassifier()),
        (
            "letter",
            '100 bagged, max_features="sqrt"',
            dc.BaggingClassifier(tree(max_features="sqrt")),
        ),
        ("letter", "200 boosted, depth 14", boosted(200, 14)),
        ("adult", "50 bagged, depth 12", dc.BaggingClassifier(tree(max_depth=12), 50)),
    ]
    records = []
    for name, title, model in jobs:
        train, test = load_split(options.data, name)
        labels = model.set_params(random_state=0).fit(train, "target").predict(test)
        records.append({"table": name, "model": title, "error, %": 100 - accuracy(labels, test)})
    print_table("Test error on the published splits", records)


def workers(options):
    """Starting the cluster is not timed. Sending it the table is."""
    train = make_frame(1_000_000, 28, seed=1)
    jobs = {"bagging": bagged(450, None, 12), "boosting": boosted(550, BOOSTED_DEPTH)}
    for title in options.jobs:
        record = {}
        for n in (1, 2):
            with dask.config.set({"dclassify.threads": n}):
                record[f"{n} threads, s"] = timed(jobs[title].fit, train, "target")[0]
            with dc.connect(workers=n):
                warm_up()
                record[f"{n} workers, s"] = timed(jobs[title].fit, train, "target")[0]
        print_table(f"Threads and worker processes: {title}", [record])


def peak_memory(model, threads):
    """The input's bytes, and how far resident memory rises above them during a fit."""
    features, classes = make_arrays(5_000_000, 28, seed=1)
    with equal_threads(threads):
        warm_up()
        process, fit = (
            psutil.Process(),
            threading.Thread(target=model.fit, args=(features, classes)),
        )
        before = peak = process.memory_info().rss
        fit.start()
        while fit.is_alive():
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.002)
    return features.nbytes, peak - before


def memory(options):
    jobs = {
        "boosting, depth 6": boosted(3, BOOSTED_DEPTH),
        "bagging, all columns, depth 12": bagged(2 * options.threads, None, 12),
        "bagging, sqrt, depth 16": bagged(2 * options.threads, "sqrt", 16),
    }
    records = []
    for title, model in jobs.items():
        # A new process, as the allocator keeps some of what earlier jobs have freed.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            size, peak = pool.apply(peak_memory, (model, options.threads))
        sizes = {"input, MB": size / 1e6, "beyond it, MB": peak / 1e6}
        records.append({"job": title} | sizes | {"ratio": peak / size})
    print_table("Peak resident memory on 5,000,000 x 28 float32", records)


def bandwidth(options):
    """The root's histogram on one thread, beside a plain read of as much memory."""
    frame = make_frame(4_000_000, 28, seed=1)
    with Table(frame, "target", task="classification") as table:
        context = table.run(prepare(table.rows, Settings(), None, None))
        parts = table.run(
            gather(
                lambda block: (context.binned_rows(block, None), context.entries(block)), list, 0
            )
        )
    plan = context.plan
    sums, no_targets = np.zeros((1, plan.n_sums), np.int64), np.empty((1, 0))
    histogram, slot = np.zeros((1, plan.n_channels, plan.n_cells), np.int64), np.zeros(1, np.int64)

    def count():
        for sample, entries in parts:
            bounds = np.array([0, len(entries)])
            count_level(
                plan, sample, entries, bounds, slot, no_targets, sums, no_targets, histogram
            )

    nbytes = sum(sample.codes.nbytes + entries.nbytes for sample, entries in parts)
    counting, _ = timed(count, repeats=3)
    reading, _ = timed(np.ones(nbytes // 8, np.int64).max, repeats=3)
    record = {
        "histogram, GB/s": nbytes / counting / 1e9,
        "plain read, GB/s": nbytes / reading / 1e9,
    }
    record |= {"share": reading / counting, "ns per cell": 1e9 * counting / (28 * len(frame))}
    print_table("The histogram loop", [record])


def compilation(options):
    """The whole `train` command, with an empty cache and then again."""
    records = []
    for model in ("bagging", "svm"):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "dclassify", "train", options.data / "vehicle.parquet"]
            command += ["--target", "target", "--model", model, "--out"]
            run = {"env": os.environ | {"NUMBA_CACHE_DIR": folder}, "capture_output": True}
            seconds = {
                f"{title} run, s": timed(
                    subprocess.run, [*command, f"{folder}/{title}.dcm"], check=True, **run
                )[0]
                for title in ("first", "second")
            }
        records.append({"model": model} | seconds)
    print_table("Training on 846 rows from the command line", records)


def warm_up():
    """Large enough to grow by passes too, and with a gap, so that every kernel is used."""
    table = make_frame(140_000, 28)
    table.iloc[0, :8] = np.nan
    for model in (bagged(4, None, 8), boosted(4, 3)):
        model.fit(table, "target").predict(table)


def main():
    parts = [errors, bagging, wide, boosting, adaboost, workers, memory, bandwidth, compilation]
    by_name = {part.__name__: part for part in parts}
    parser = make_parser(__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(by_name), help=", ".join(by_name))
    parser.add_argument("--tables", nargs="+", default=list(TREES), choices=list(TREES))
    parser.add_argument("--depths", nargs="+", type=int, default=[3, 6], help="for boosting")
    parser.add_argument("--jobs", nargs="+", default=["bagging", "boosting"], help="for workers")
    parser.add_argument("--all-peers", action="store_true", help="XGBoost on many classes too")
    options = parser.parse_args()
    with equal_threads(options.threads):
        warm_up()
        for name in options.parts:
            by_name[name](options)


if __name__ == "__main__":
    main()
