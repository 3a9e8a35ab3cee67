"""Gradient boosting beside LightGBM and XGBoost, at equal settings.

Name the parts to run; by default, all but "cluster" and "beyond-memory". XGBoost's workers listen
on every interface, so "cluster" includes it only where loopback is the only one:

    unshare --net sh -c 'ip link set lo up && python -m scenarios.benchmarks.gradient ... cluster'
"""

import multiprocessing
import tempfile
import threading
import time
from pathlib import Path

import dask
import lightgbm
import numpy as np
import pandas as pd
import psutil
import xgboost
from sklearn.metrics import recall_score, roc_auc_score

import dclassify as dc
from scenarios.benchmarks.harness import (
    equal_threads,
    load_split,
    make_parser,
    print_table,
    timed,
    with_means,
)
from scenarios.benchmarks.untuned import as_arguments, loss_of
from scenarios.large import TEST_ROWS, provide_table, train
from scenarios.synthetic import make_arrays, make_frame

DEPTH, RATE = 6, 0.1


def ours_at_equal_settings(n_rounds):
    return dc.GradientBoostingClassifier(
        n_estimators=n_rounds,
        learning_rate=RATE,
        max_depth=DEPTH,
        min_samples_leaf=20,
        l2_regularization=1.0,
        max_features=None,
        subsample=1.0,
        max_bins=255,
        splitter="best",
        random_state=0,
    )


def peers_at_equal_settings(n_rounds, threads):
    common = {"n_estimators": n_rounds, "learning_rate": RATE, "max_depth": DEPTH}
    common |= {"reg_lambda": 1.0, "max_bin": 255, "n_jobs": threads}
    return {
        "XGBoost": xgboost.XGBClassifier(enable_categorical=True, **common),
        "LightGBM": lightgbm.LGBMClassifier(num_leaves=2**DEPTH, verbose=-1, **common),
    }


def warm_up():
    """Loads the kernels for small and for large tables."""
    for n_rows in (500, 140_000):
        features, classes = make_arrays(n_rows, 8)
        ours_at_equal_settings(1).fit(features, classes).predict(features[:500])


def speed(options):
    tables = {
        "tall": lambda: load_split(options.data, "synthetic"),
        "wide": lambda: (make_frame(20_000, 500, seed=1), make_frame(20_000, 500)),
        "letter": lambda: load_split(options.data, "letter"),
        "covertype_sample": lambda: load_split(options.data, "covertype_sample"),
        "adult": lambda: load_split(options.data, "adult"),
        "flights": lambda: load_split(options.data, "flights"),
    }
    fitting, predicting = [], []
    for name in options.only or tables:
        X, y, X_test, y_test = as_arguments(*tables[name]())
        models = {"ours": ours_at_equal_settings(options.rounds)}
        models |= peers_at_equal_settings(options.rounds, options.threads)
        fits = {each: timed(model.fit, X, y)[0] for each, model in models.items()}
        losses = {f"{each} loss": loss_of(model, X_test, y_test) for each, model in models.items()}
        answers = {
            each: timed(model.predict_proba, X_test, repeats=2)[0] for each, model in models.items()
        }
        fitting.append({"table": name} | with_speedup(fits) | losses)
        predicting.append({"table": name} | with_speedup(answers))
        print(fitting[-1], predicting[-1], flush=True)
    title = f"{options.rounds} rounds of depth {DEPTH} on {options.threads} threads, seconds"
    print_table(f"Fitting {title}", with_means(fitting))
    print_table(f"Predicting with {title}", with_means(predicting))


def with_speedup(seconds):
    best = min(seconds["XGBoost"], seconds["LightGBM"])
    return seconds | {"faster peer / ours": best / seconds["ours"]}


def peak_memory(n_rows, n_classes, threads):
    """How far resident memory rises above the input during a fit."""
    features, classes = make_arrays(n_rows, 28, n_classes, seed=1)
    with equal_threads(threads):
        warm_up()
        process = psutil.Process()
        fit = threading.Thread(target=ours_at_equal_settings(3).fit, args=(features, classes))
        before = peak = process.memory_info().rss
        fit.start()
        while fit.is_alive():
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.002)
    return peak - before


def memory(options):
    records = []
    for n_rows, n_classes in ((4_000_000, 2), (1_000_000, 8)):
        # A new process, as the allocator keeps some of what earlier fits have freed.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            peak = pool.apply(peak_memory, (n_rows, n_classes, options.threads))
        allowed = n_rows * (1.5 * 28 + 32 * n_classes)
        sizes = {
            "MB beyond the input": peak / 1e6,
            "1.5 B a cell + 32 a row and class": allowed / 1e6,
        }
        records.append({"rows": f"{n_rows:,}", "classes": n_classes} | sizes)
    print_table("Peak resident memory on 28 columns", records)


def awkward(options):
    """Gaps that decide the label, a rare tail, random codes, and very many levels."""
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 4000)
    gaps = pd.DataFrame({"x": np.where(labels, np.nan, random.normal(size=4000))})
    amounts = pd.DataFrame({"amount": random.lognormal(4, 1, 200_000)})
    is_large = amounts["amount"].to_numpy() > 1200
    model = dc.GradientBoostingClassifier(random_state=0)
    figures = {
        "gaps, accuracy": model.fit(gaps[:2000], labels[:2000]).score(gaps[2000:], labels[2000:])
    }
    found = model.fit(amounts[:100_000], is_large[:100_000]).predict(amounts[100_000:])
    figures["tail, recall"] = recall_score(is_large[100_000:], found)
    X, y, X_test, y_test = as_arguments(*load_split(options.data, "adult"))
    plain = roc_auc_score(y_test, model.fit(X, y).predict_proba(X_test)[:, 1])
    X, X_test = (
        each.assign(code=[f"c{code}" for code in random.integers(0, 250, len(each))])
        for each in (X, X_test)
    )
    figures["code, AUC lost"] = plain - roc_auc_score(
        y_test, model.fit(X, y).predict_proba(X_test)[:, 1]
    )
    importances = model.feature_importances_
    figures["code, rank"] = f"{(importances >= importances[-1]).sum()} of {len(importances)}"
    levels = random.integers(0, 100_000, 600_000)
    X, y = pd.DataFrame({"level": pd.Series(levels).map("c{}".format)}), levels % 2
    model = ours_at_equal_settings(10).fit(X[:500_000], y[:500_000])
    figures["100,000 levels, accuracy"] = model.score(X[500_000:], y[500_000:])
    print_table("Awkward columns", [figures])


def fit_files(files, n_rounds, start):
    """The seconds of a fit on one thread, begun at the same time as the other half's."""
    with equal_threads(1):
        warm_up()
        start.wait()
        return timed(ours_at_equal_settings(n_rounds).fit, dc.read_table(files), "target")[0]


def fit_xgboost(frame, n_rounds):
    import xgboost.dask

    settings = peers_at_equal_settings(n_rounds, 1)["XGBoost"].get_params()
    peer = xgboost.dask.DaskXGBClassifier(**settings)
    return peer.fit(frame.drop(columns="target"), frame["target"]).get_booster()


def warm_up_workers():
    with dask.config.set({"dclassify.strategy": "partition"}):
        warm_up()


def cluster(options):
    n_rows, test = options.rows or 10_000_000, make_frame(TEST_ROWS, 28)
    folder = provide_table(options.tables / f"{n_rows}-28", n_rows, 28)
    files, context = sorted(map(str, folder.iterdir())), multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(2) as pool:
        start = manager.Barrier(2)
        halves = [(files[half::2], options.rounds, start) for half in range(2)]
        seconds = {"two halves that never talk": max(pool.starmap(fit_files, halves, 1))}
    model = ours_at_equal_settings(options.rounds)
    with dc.connect(workers=2, memory_limit="8GB") as client:
        warm_up_workers()
        seconds["two workers"] = timed(model.fit, dc.read_table(folder), "target")[0]
        expected = model.predict_proba(test)
        if [name for name, state in psutil.net_if_stats().items() if state.isup] == ["lo"]:
            seconds["xgboost.dask"] = timed(fit_xgboost, dc.read_table(folder), options.rounds)[0]
        worker = psutil.Process(min(client.run(lambda: psutil.Process().pid).values()))
        threading.Timer(seconds["two workers"] / 2, worker.kill).start()
        other_parts = dc.read_table(folder).repartition(npartitions=7)
        seconds["other partitions, a worker killed"] = timed(model.fit, other_parts, "target")[0]
    records = [{"run": name, "seconds": value} for name, value in seconds.items()]
    print_table(f"{n_rows:,} x 28, {options.rounds} rounds", records)
    print("\nIdentical probabilities:", np.array_equal(model.predict_proba(test), expected))


def beyond_memory(options):
    n_rows = options.rows or 100_000_000
    folder = provide_table(options.tables / f"{n_rows}-16", n_rows, 16)
    with dc.connect(workers=2, memory_limit="1.5GB") as client:
        warm_up_workers()
        line = train(ours_at_equal_settings(options.rounds), folder, client, make_frame(TEST_ROWS))
    print_table(f"{n_rows:,} x 16 on two workers of 1.5 GB, {options.rounds} rounds", [line])


LOCAL_PARTS = {"speed": speed, "memory": memory, "awkward": awkward}
PARTS = LOCAL_PARTS | {"cluster": cluster, "beyond-memory": beyond_memory}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--only", nargs="+", help="tables, for speed")
    parser.add_argument("--rounds", type=int, default=100, help="at equal settings")
    parser.add_argument("--rows", type=int, help="for cluster and beyond-memory")
    parser.add_argument("--tables", type=Path, help="a folder that keeps the synthetic tables")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.tables = options.tables or Path(folder)
        for name in options.parts or LOCAL_PARTS:
            with equal_threads(options.threads):
                warm_up()
                PARTS[name](options)


if __name__ == "__main__":
    main()
