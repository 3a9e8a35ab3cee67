"""What the benchmarks share: their flags, their tables, a clock and the result table."""

import argparse
import os
import time
from contextlib import contextmanager
from pathlib import Path

import dask
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from scenarios.synthetic import make_frame

# Tables with a published split train on this many first rows; the others on a random 80%.
PUBLISHED_SPLITS = {
    "abalone": 3_133,
    "adult": 32_561,
    "letter": 16_000,
    "letter_statlog": 15_000,
    "satimage": 4_435,
    "shuttle": 43_500,
}


def make_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="folder of NAME.parquet tables")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for us and each peer")
    return parser


def load_split(folder, name):
    """The training and test frames of a table. "synthetic" is 1,000,000 x 28, made on the spot."""
    if name == "synthetic":
        return make_frame(1_000_000, 28, seed=1), make_frame(200_000, 28, seed=0)
    table = pd.read_parquet(Path(folder, f"{name}.parquet"))
    if name not in PUBLISHED_SPLITS:
        table = table.sample(frac=1, random_state=0, ignore_index=True)
    n_train = PUBLISHED_SPLITS.get(name, int(0.8 * len(table)))
    return table[:n_train], table[n_train:]


@contextmanager
def equal_threads(count):
    """Holds dclassify, BLAS and OpenMP to `count` threads. Pass peers their own `n_jobs` too."""
    with threadpool_limits(count), dask.config.set({"dclassify.threads": count}):
        yield


def timed(function, *arguments, repeats=1, **options):
    """The least wall-clock seconds of `repeats` calls, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*arguments, **options)
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(list(ratios)))))


def with_means(records):
    """The records, and one with the geometric mean of each ratio, whose name has a slash."""
    ratios = [name for name in records[0] if "/" in name]
    means = {name: geometric_mean(record[name] for record in records) for name in ratios}
    return [*records, {"table": "geometric mean"} | means]


def print_table(title, records):
    """Dicts with the same keys, as a Markdown table."""
    names = list(records[0])
    lines = [names, ["---"] * len(names)]
    lines += [[_cell(record.get(name, "")) for name in names] for record in records]
    print(
        f"\n## {title}\n", *("| " + " | ".join(line) + " |" for line in lines), sep="\n", flush=True
    )


def _cell(value):
    return f"{value:.4g}" if isinstance(value, float) else str(value)
