"""BIRCH and the Support Ball Machine, beside exact SVMs and their peers.

python -m scenarios.benchmarks.balls --data FOLDER [accuracy] [birch] [large --table TABLE]
"""

import numpy as np
import pandas as pd
from sklearn.cluster import Birch
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.preprocessing import StandardScaler

import dclassify as dc
from scenarios.benchmarks.harness import equal_threads, load_split, make_parser, print_table, timed
from scenarios.support_balls import TEST_ROWS
from scenarios.synthetic import make_arrays, make_frame

SAMPLE_ROWS = 20_000  # the default `max_balls` of these tables
PEER_ROWS = 200_000
COVERTYPE = {"scale": "minmax", "C": 10, "gamma": 8}


def accuracy_problems(folder):
    """Each problem's training and test frames, and the settings that all three machines share."""
    covertype = pd.read_parquet(folder / "covertype_sample.parquet")
    largest = covertype.assign(target=covertype["target"] == covertype["target"].mode()[0])
    yield "covertype, 2 classes", largest[:80_000], largest[80_000:], COVERTYPE
    yield "skin", *without_copies(*load_split(folder, "skin")), {}
    yield "shuttle", *load_split(folder, "shuttle"), {}
    yield "noisy 8-D", make_frame(100_000, 8, seed=1), make_frame(50_000, 8), {}
    yield "covertype, 7 classes", covertype[:80_000], covertype[80_000:], COVERTYPE


def without_copies(train, test):
    """Split again, by distinct row, so that no test row has a copy among the training rows."""
    table = pd.concat([train, test], ignore_index=True)
    held_out = table.groupby(list(table.columns.drop("target"))).ngroup()
    held_out = np.random.default_rng(0).random(held_out.max() + 1)[held_out] < 0.2
    return table[~held_out], table[held_out]


def percent_right(model, test):
    return 100 * model.score(test, "target")


def compare_accuracy(options):
    records = []
    for name, train, test, settings in accuracy_problems(options.data):
        seconds, balls = timed(dc.SupportBallMachine(**settings).fit, train, "target")
        exact_seconds, exact = timed(dc.SVC(**settings).fit, train, "target")
        sampled = dc.SVC(**settings).fit(train.sample(SAMPLE_ROWS, random_state=0), "target")
        records.append(
            {
                "table": name,
                "rows": len(train),
                "balls": len(balls.balls_),
                "balls, %": percent_right(balls, test),
                "exact, %": percent_right(exact, test),
                "sample, %": percent_right(sampled, test),
                "balls, s": seconds,
                "exact, s": exact_seconds,
            }
        )
    print_table("Accuracy beside the exact SVM", records)


def birch_problems(folder):
    """Each table's rows, and a threshold for scikit-learn."""
    random = np.random.default_rng(0)
    blobs = random.uniform(0, 100, (100, 2))[random.integers(100, size=200_000)]
    yield "100 blobs, 2-D", blobs + random.normal(size=blobs.shape), 0.6
    yield "normal, 16-D", make_arrays(100_000)[0].astype(float), 3.0
    for name, threshold in [("skin", 5.0), ("letter", 4.0)]:
        table = pd.read_parquet(folder / f"{name}.parquet").drop(columns="target")
        yield name, table.to_numpy(float), threshold


def within_cluster_squares(X, centres):
    """Of each row to its nearest centre."""
    origin = X.mean(axis=0)
    return float(np.square(pairwise_distances_argmin_min(X - origin, centres - origin)[1]).sum())


def compare_birch(options):
    records = []
    for name, X, threshold in birch_problems(options.data):
        peer = Birch(threshold=threshold, n_clusters=None, compute_labels=False)
        peer_seconds, _ = timed(peer.fit, X)
        peer_squares = within_cluster_squares(X, peer.subcluster_centers_)
        birch = dc.Birch(max_balls=len(peer.subcluster_centers_))
        seconds, _ = timed(birch.fit, X, repeats=2)
        balls, far_balls = birch.balls_, birch.fit(X + 1e9).balls_
        squares = within_cluster_squares(X, balls.filter(like="x").to_numpy())
        far_squares = within_cluster_squares(X + 1e9, far_balls.filter(like="x").to_numpy())
        records.append(
            {
                "table": name,
                "rows": len(X),
                "balls": len(balls),
                "peer's": birch.max_balls,
                "seconds": seconds,
                "peer's seconds": peer_seconds,
                "speed-up": peer_seconds / seconds,
                "squares / peer's": squares / peer_squares,
                "the same at 1e9": far_squares / peer_squares,
            }
        )
    print_table("Birch beside scikit-learn's", records)


def compare_large(options):
    from sklearnex.svm import SVC

    with dc.connect(workers=options.threads, memory_limit="1.5GB"):
        table = dc.read_table(options.table)
        seconds, balls = timed(dc.SupportBallMachine().fit, table, "target")
    test = make_frame(TEST_ROWS, len(table.columns) - 1)
    n_rows = balls.balls_["count"].sum()
    records = [{"model": "ours", "rows": n_rows, "s": seconds, "%": percent_right(balls, test)}]
    print(balls.describe(), records[0], sep="\n", flush=True)

    head = table.head(PEER_ROWS, npartitions=1)
    scaler = StandardScaler()
    X = scaler.fit_transform(head.drop(columns="target"))
    seconds, peer = timed(SVC(cache_size=4000).fit, X, head["target"].to_numpy())
    right = peer.predict(scaler.transform(test.drop(columns="target"))) == test["target"]
    records.append({"model": "intelex", "rows": len(X), "s": seconds, "%": 100 * right.mean()})
    print_table("A large table beside scikit-learn-intelex's SVC on its first rows", records)


def main():
    parts = {"accuracy": compare_accuracy, "birch": compare_birch, "large": compare_large}
    parser = make_parser(__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; the first two by default")
    parser.add_argument("--table", help="for `large`: a folder written by scenarios.synthetic")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    if "large" in options.parts and not options.table:
        parser.error("`large` needs --table")
    with equal_threads(options.threads):
        dc.SupportBallMachine(max_balls=100).fit(make_frame(1000), "target")  # loads the kernels
        for name in options.parts or ["accuracy", "birch"]:
            parts[name](options)


if __name__ == "__main__":
    main()
