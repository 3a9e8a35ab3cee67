"""BIRCH and the Support Ball Machine, beside exact SVMs and their peers.

python -m scenarios.benchmarks.balls --data FOLDER [--parts accuracy growth rare prediction birch]
"""

import itertools

import numpy as np
import pandas as pd
from sklearn.cluster import Birch
from sklearn.metrics import pairwise_distances_argmin_min, roc_auc_score

import dclassify as dc
from scenarios.benchmarks.harness import equal_threads, load_split, make_parser, print_table, timed
from scenarios.generators import GENERATORS, labelled
from scenarios.synthetic import make_arrays, make_frame

TEST_ROWS = 100_000
GROWING_ROWS = 100_000, 400_000, 1_600_000
COVERTYPE = {"scale": "minmax", "C": 10, "gamma": 8}


def accuracy_problems(folder):
    """Each problem's training and test frames, and the settings of a tuned exact SVM, if known."""
    covertype = pd.read_parquet(folder / "covertype_sample.parquet")
    largest = covertype.assign(target=covertype["target"] == covertype["target"].mode()[0])
    yield "covertype, 7 classes", covertype[:80_000], covertype[80_000:], COVERTYPE
    yield "covertype, 2 classes", largest[:80_000], largest[80_000:], COVERTYPE
    yield "skin", *without_copies(*load_split(folder, "skin")), None
    yield "shuttle", *load_split(folder, "shuttle"), None
    yield "adult", *load_split(folder, "adult"), None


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
    for name, train, test, tuned in accuracy_problems(options.data):
        models = {
            "balls": dc.SupportBallMachine(),
            "exact": dc.SVC(scale="standard"),
            "tuned exact": tuned and dc.SVC(**tuned),
        }
        records.append({"table": name, "rows": len(train)})
        for label, model in models.items():
            if model:
                records[-1][f"{label}, s"], _ = timed(model.fit, train, "target")
                records[-1][f"{label}, %"] = percent_right(model, test)
    print_table("Accuracy beside the exact SVM", records)


def compare_growth(options):
    """The expected accuracy follows from the rows' true chances, so test labels add no noise."""
    records = []
    for name in GENERATORS:
        test, chances = labelled(name, 200_000, sharpness=3)
        records.append({"generator": name})
        for n_rows in GROWING_ROWS:
            train, _ = labelled(name, n_rows, sharpness=3, seed=1)
            predicted = dc.SupportBallMachine().fit(train, "target").predict(test)
            records[-1][f"{n_rows:,}"] = 100 * np.where(predicted, chances, 1 - chances).mean()
        records[-1]["best possible"] = 100 * np.maximum(chances, 1 - chances).mean()
    print_table("Expected accuracy by training rows, %", records)


def expected_auc(values, chances):
    """Every row counts as both classes, by its true chances."""
    labels, weights = np.repeat([1, 0], len(values)), np.append(chances, 1 - chances)
    return float(roc_auc_score(labels, np.tile(values, 2), sample_weight=weights))


def compare_rare(options):
    records = []
    for name, share in itertools.product(GENERATORS, (0.001, 0.02)):
        train, _ = labelled(name, 1_000_000, share, seed=1)
        test, chances = labelled(name, 200_000, share)
        records.append({"generator": name, "positives, %": 100 * share})
        for class_weight in (None, "balanced"):
            model = dc.SupportBallMachine(class_weight=class_weight).fit(train, "target")
            values = model.decision_function(test)
            records[-1][class_weight or "default"] = expected_auc(values, chances)
        records[-1]["best possible"] = expected_auc(chances, chances)
    print_table("AUC of a rare class among 1,000,000 rows", records)


def compare_prediction(options):
    train, test, records = make_frame(1_000_000, seed=1), make_frame(TEST_ROWS), []
    for model in dc.SupportBallMachine(scale="standard", refit=False), dc.SupportBallMachine():
        model.fit(train, "target")
        records.append(
            {
                "model": repr(model),
                "support balls": len(model.support_),
                "predict s": timed(model.predict, test, repeats=3)[0],
                "%": percent_right(model, test),
            }
        )
    print_table(f"Predicting {TEST_ROWS:,} rows", records)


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


PARTS = {
    "accuracy": compare_accuracy,
    "growth": compare_growth,
    "rare": compare_rare,
    "prediction": compare_prediction,
    "birch": compare_birch,
}


def main():
    parser = make_parser(__doc__.splitlines()[0])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    with equal_threads(options.threads):
        dc.SupportBallMachine(max_balls=100).fit(make_frame(1000), "target")  # loads the kernels
        for name in options.parts:
            PARTS[name](options)


if __name__ == "__main__":
    main()
