"""Clusters: tables beyond memory, long runs, and XGBoost on the same workers.

Name the parts to run; by default, all. The synthetic tables are written to --tables, and take 9 GB.
XGBoost listens on every interface, so "forest" runs only where loopback is the only one:

    unshare --net sh -c 'ip link set lo up && python -m scenarios.benchmarks.clusters ... forest'
"""

import tempfile
import threading
from pathlib import Path

import dask
import numpy as np
import psutil

import dclassify as dc
from scenarios.benchmarks.harness import make_parser, print_table, timed
from scenarios.beyond_memory import MODELS, make_model
from scenarios.large import TEST_ROWS, provide_table, train
from scenarios.processes import Processes
from scenarios.synthetic import make_frame

MILLION = 1_000_000
SMALL_ENSEMBLE = {"n_members": 3, "depth": 4}
FOREST = {"n_members": 10, "depth": 8}


def table(options, millions, n_columns=16):
    name = f"{millions}m" if n_columns == 16 else f"{millions}m-{n_columns}"
    return provide_table(options.tables / name, millions * MILLION, n_columns)


def warm_up(model, n_columns=16):
    """Loads the model's modules and kernels wherever it will run."""
    with dask.config.set({"dclassify.strategy": "partition", "dclassify.block-rows": 1000}):
        model.fit(make_frame(4000, n_columns), "target")


def memory(options):
    test, records = make_frame(TEST_ROWS), []
    for name in options.model or MODELS:
        for millions in options.millions:
            folder, model = table(options, millions), make_model(name, **SMALL_ENSEMBLE)
            with dc.connect(workers=2, memory_limit="1.5GB") as client:
                warm_up(model)
                line = train(model, folder, client, test)
            records.append({"model": name, "rows": f"{millions * MILLION:,}"} | line)
            print(records[-1], flush=True)
    print_table(f"Two workers of 1.5 GB, {SMALL_ENSEMBLE}", records)


def rounds(options):
    """Memory is sampled from outside, and grouped by the members that the checkpoint has."""
    model = dc.BoostingClassifier(dc.DecisionTreeClassifier(max_depth=1), 1000, random_state=0)
    samples, ended = [], threading.Event()
    with (
        tempfile.TemporaryDirectory() as folder,
        Processes() as cluster,
        dc.connect(scheduler=cluster.address),
        dask.config.set({"dclassify.strategy": "partition"}),
    ):
        members = [psutil.Process(each.pid) for each in (cluster.scheduler, *cluster.workers)]

        def sample():
            while not ended.wait(0.5):
                n_done = len(list(Path(folder).glob("member-*.dcm")))
                samples.append([n_done, *(each.memory_info().rss / MILLION for each in members)])

        threading.Thread(target=sample, daemon=True).start()
        model.set_params(checkpoint=folder, learning_rate=0.5)
        seconds, _ = timed(model.fit, make_frame(40_000), "target")
        ended.set()
    seen, records = np.array(samples), []
    for end in range(100, len(model.estimators_) + 1, 100):
        peaks = seen[(seen[:, 0] > end - 100) & (seen[:, 0] <= end), 1:].max(axis=0).tolist()
        names = ("scheduler", "worker 1", "worker 2")
        records.append({"rounds up to": end} | dict(zip(names, peaks, strict=True)))
    print_table(f"Peak MB over {len(model.estimators_)} rounds, in {seconds:.0f} s", records)


def forest(options):
    up = [name for name, state in psutil.net_if_stats().items() if state.isup]
    if up != ["lo"]:
        print("\nThe forest is left out: it needs a network namespace with only loopback.")
        return
    import xgboost.dask

    folder, test = table(options, 10, n_columns=28), make_frame(TEST_ROWS, 28)

    def ours(frame):
        return make_model("bagging", **FOREST).fit(frame, "target").predict

    def theirs(frame):
        peer = xgboost.dask.DaskXGBRFClassifier(
            n_estimators=FOREST["n_members"],
            max_depth=FOREST["depth"],
            subsample=0.632,
            colsample_bynode=1.0,
            max_bin=255,
            n_jobs=1,
        )
        booster = peer.fit(frame.drop(columns="target"), frame["target"]).get_booster()
        return lambda rows: booster.inplace_predict(rows) > 0.5

    records = []
    with dc.connect(workers=2, memory_limit="8GB"):
        for name, fit in (("dclassify", ours), ("xgboost.dask", theirs)):
            fit(dc.read_table(folder).partitions[:2].sample(frac=0.01))
            seconds, predict = timed(lambda fit=fit: fit(dc.read_table(folder)))
            accuracy = float((predict(test.drop(columns="target")) == test["target"]).mean())
            records.append({"library": name, "seconds": seconds, "accuracy": accuracy})
    print_table(f"10,000,000 x 28 on two workers, {FOREST}", records)


PARTS = {part.__name__: part for part in (memory, rounds, forest)}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--tables", type=Path, default=Path("build/tables"))
    parser.add_argument("--model", action="append", choices=MODELS, help="for memory")
    parser.add_argument("--millions", type=int, nargs="+", default=[10, 100], help="for memory")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part named {min(unknown)}")
    for name in options.parts or PARTS:
        PARTS[name](options)


if __name__ == "__main__":
    main()
