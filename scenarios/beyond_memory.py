"""Train bagging, boosting, naive Bayes or a network on a table larger than the workers' memory.

    python beyond_memory.py table/ --rows 100000000 --model bagging --model boosting --out models/

The example table takes 68 bytes a row at 16 columns, and about twice that in the workers' temporary
folders while they train. With --checkpoint, an ensemble that is stopped goes on from its finished
members. This script needs no other file, so it can be copied anywhere.
"""

import argparse
import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import dclassify as dc

MODELS = ("bagging", "boosting", "bayes", "network")


def make_model(name, n_members, depth, checkpoint=None):
    if name == "bayes":
        return dc.NaiveBayesClassifier()
    if name == "network":
        return dc.NeuralNetworkClassifier(random_state=0)
    kind = dc.BaggingClassifier if name == "bagging" else dc.BoostingClassifier
    tree = dc.DecisionTreeClassifier(max_depth=depth)
    return kind(tree, n_members, random_state=0, checkpoint=checkpoint and f"{checkpoint}/{name}")


def example_rows(n_rows, n_columns, seed):
    """Normal columns, and a label that follows a curved rule of the first eight, with noise."""
    random = np.random.default_rng(seed)
    features = random.standard_normal((n_rows, n_columns), dtype=np.float32)
    x = [features[:, column % n_columns] for column in range(8)]
    score = x[0] + x[1] * x[2] + 1.5 * np.sin(2 * x[3]) + 0.5 * (x[4] ** 2 - 1)
    score += 0.5 * (x[5] - x[6] + x[7] + random.standard_normal(n_rows, dtype=np.float32))
    return pd.DataFrame(features).add_prefix("x").assign(target=(score >= 0).astype(np.int32))


def write_example(folder, n_rows, n_columns):
    folder.mkdir(parents=True, exist_ok=True)
    for index, start in enumerate(range(0, n_rows, 500_000)):
        rows = example_rows(min(500_000, n_rows - start), n_columns, seed=index + 1)
        rows.to_parquet(folder / f"example-{index:05}.parquet", use_dictionary=False)


def peak_megabytes():
    """Of the process that runs this. Linux counts kilobytes, and macOS bytes."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak // (10**6 if sys.platform == "darwin" else 10**3)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="of the table; if empty, an example is written")
    parser.add_argument("--target", default="target")
    parser.add_argument("--test", help="a table to score the model on")
    parser.add_argument("--rows", type=int, default=100_000_000, help="of the example")
    parser.add_argument("--columns", type=int, default=16, help="of the example")
    parser.add_argument("--workers", type=int, default=2, help="0 for local threads")
    parser.add_argument("--memory", default="1.5GB", help="the limit of each worker")
    parser.add_argument("--scheduler", help="join a cluster whose workers see the folder")
    parser.add_argument("--model", action="append", choices=MODELS, help="by default, all")
    parser.add_argument("--members", type=int, default=4, help="of an ensemble")
    parser.add_argument("--depth", type=int, default=5, help="of its trees")
    parser.add_argument("--checkpoint", help="a folder, or any fsspec address")
    parser.add_argument("--out", type=Path, help="a folder to save the models in")
    return parser.parse_args()


def main():
    options = parse_options()
    folder = options.folder.resolve()
    if not any(folder.glob("*")):
        write_example(folder, options.rows, options.columns)
    test = options.test
    if test is None and (folder / "example-00000.parquet").exists():
        test = example_rows(min(options.rows, 100_000), options.columns, seed=0)
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    workers = None if options.scheduler else options.workers
    with dc.connect(workers, options.scheduler, memory_limit=options.memory) as client:
        for name in options.model or MODELS:
            model = make_model(name, options.members, options.depth, options.checkpoint)
            start = time.perf_counter()
            model.fit(folder, options.target)
            line = f"{name}: {time.perf_counter() - start:.1f} s"
            if options.out:
                dc.save(model, options.out / f"{name}.dcm")
            if test is not None:
                line += f", accuracy {model.score(test, options.target):.4f}"
            if client:
                line += f", worker peak {max(client.run(peak_megabytes).values()):,} MB"
            print(line, flush=True)


if __name__ == "__main__":
    main()
