"""Train a kernel SVM on a table far larger than its workers' memory.

    python -m scenarios.support_balls table/ --rows 100000000 --workers 2 --memory 1.5GB

The table is written to the folder as Parquet, unless it is there already. It takes 68 bytes a row
at 16 columns, and as much again in the workers' temporary folders while they train.
"""

import argparse
import time

import dask

import dclassify as dc
from scenarios import large
from scenarios.synthetic import make_frame

TEST_ROWS = 100_000


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    large.add_table_flags(parser, rows=100_000_000)
    large.add_cluster_flags(parser)
    parser.add_argument("--max-balls", type=int, help="by default it follows the rows")
    parser.add_argument("--out", help="save the model here")
    return parser.parse_args()


def main():
    options = parse_options()
    folder = large.provide_table(options.folder, options.rows, options.columns)
    model = dc.SupportBallMachine(max_balls=options.max_balls or "auto")
    with dask.config.set({"dclassify.progress": True}), large.connect(options) as client:
        first_workers = set(client.nthreads()) if client else set()
        start = time.perf_counter()
        model.fit(dc.read_table(folder), "target")
        seconds = time.perf_counter() - start
        peaks = client.run(large.peak_memory) if client else {}
    test = make_frame(min(TEST_ROWS, options.rows), options.columns)
    print(model.describe())
    print(f"Training time: {seconds:.1f} s")
    print(f"Accuracy on {len(test):,} new rows: {model.score(test, 'target'):.4f}")
    if peaks:
        print(f"Workers restarted: {len(first_workers - set(peaks))}")
        print(f"Peak memory of a worker: {max(peaks.values()) / 1e6:,.0f} MB")
    if options.out:
        dc.save(model, options.out)


if __name__ == "__main__":
    main()
