"""Train a kernel SVM with many classes. Each pair of classes is a job for one worker.

    python many_class_svm.py table/ --rows 200000 --classes 40 --workers 2

A pair's rows must fit a worker; the whole table need not. This script needs no other file, so it
can be copied anywhere.
"""

import argparse
import math
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

import dclassify as dc


def example_rows(n_rows, n_columns, n_classes, seed):
    """Normal columns, and classes that are ranges of a curved score of the first eight."""
    random = np.random.default_rng(seed)
    features = random.standard_normal((n_rows, n_columns), dtype=np.float32)
    x = [features[:, column % n_columns] for column in range(8)]
    score = x[0] + x[1] * x[2] + 1.5 * np.sin(2 * x[3]) + 0.5 * (x[4] ** 2 - 1)
    score += 0.5 * (x[5] - x[6] + x[7] + random.standard_normal(n_rows, dtype=np.float32))
    cuts = 2.15 * ndtri(np.arange(1, n_classes) / n_classes)  # 2.15 is the score's deviation
    return pd.DataFrame(features).add_prefix("x").assign(target=np.digitize(score, cuts))


def write_example(folder, n_rows, n_columns, n_classes):
    folder.mkdir(parents=True, exist_ok=True)
    for index, start in enumerate(range(0, n_rows, 500_000)):
        rows = example_rows(min(500_000, n_rows - start), n_columns, n_classes, seed=index + 1)
        rows.to_parquet(folder / f"example-{index:05}.parquet", use_dictionary=False)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="of the table; if empty, an example is written")
    parser.add_argument("--target", default="target")
    parser.add_argument("--test", help="a table to score the model on")
    parser.add_argument("--rows", type=int, default=200_000, help="of the example")
    parser.add_argument("--columns", type=int, default=16, help="of the example")
    parser.add_argument("--workers", type=int, default=2, help="0 for local threads")
    parser.add_argument("--memory", default="1.5GB", help="the limit of each worker")
    parser.add_argument("--scheduler", help="join a cluster whose workers see the folder")
    parser.add_argument("--classes", type=int, default=40, help="of the example")
    parser.add_argument("--out", help="save the model here")
    return parser.parse_args()


def main():
    options = parse_options()
    folder = options.folder.resolve()
    if not any(folder.glob("*")):
        write_example(folder, options.rows, options.columns, options.classes)
    test = options.test
    if test is None and (folder / "example-00000.parquet").exists():
        test = example_rows(min(options.rows, 10_000), options.columns, options.classes, seed=0)
    model = dc.SVC(C=3)
    workers = None if options.scheduler else options.workers
    with dc.connect(workers, options.scheduler, memory_limit=options.memory):
        start = time.perf_counter()
        model.fit(folder, options.target)
        seconds = time.perf_counter() - start
    if options.out:
        dc.save(model, options.out)
    print(f"{math.comb(len(model.classes_), 2):,} pairs of classes in {seconds:.1f} s")
    if test is not None:
        print(f"Accuracy on new rows: {model.score(test, options.target):.4f}")


if __name__ == "__main__":
    main()
