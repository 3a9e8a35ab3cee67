"""Train a kernel SVM on a table far larger than its workers' memory.

    python -m scenarios.support_balls table/ --rows 100000000 --workers 2 --memory 1.5GB

The table is written to the folder as Parquet, unless it is there already. It takes 68 bytes a row
at 16 columns, and as much again in the workers' temporary folders while they train.
"""

import argparse
import time
from pathlib import Path

import dask
import pyarrow.dataset

import dclassify as dc
from scenarios.synthetic import make_frame, write_table

TEST_ROWS = 100_000


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--columns", type=int, default=16)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", default="1.5GB", help="the limit of each worker")
    parser.add_argument("--max-balls", type=int, help="by default it follows the rows")
    parser.add_argument("--out", help="save the model here")
    return parser.parse_args()


def provide_table(folder, n_rows, n_columns):
    if not (folder.is_dir() and any(folder.iterdir())):
        print(f"Writing {n_rows:,} x {n_columns} to {folder}", flush=True)
        write_table(folder, n_rows, n_columns)
    found = pyarrow.dataset.dataset(folder)
    shape = found.count_rows(), len(found.schema) - 1
    if shape != (n_rows, n_columns):
        raise SystemExit(f"{folder} holds {shape[0]:,} x {shape[1]}. Give those, or a new folder.")


def peak_memory():
    """Of this process, in bytes. Linux counts kilobytes, and macOS bytes."""
    import resource
    import sys

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def main():
    options = parse_options()
    provide_table(options.folder, options.rows, options.columns)
    model = dc.SupportBallMachine(max_balls=options.max_balls or "auto")
    with (
        dask.config.set({"dclassify.progress": True}),
        dc.connect(workers=options.workers, memory_limit=options.memory) as client,
    ):
        first_workers = set(client.nthreads())
        start = time.perf_counter()
        model.fit(dc.read_table(options.folder), "target")
        seconds = time.perf_counter() - start
        peaks = client.run(peak_memory)
    test = make_frame(min(TEST_ROWS, options.rows), options.columns)
    print(model.describe())
    print(f"Training time: {seconds:.1f} s")
    print(f"Accuracy on {len(test):,} new rows: {model.score(test, 'target'):.4f}")
    print(f"Workers restarted: {len(first_workers - set(peaks))}")
    print(f"Peak memory of a worker: {max(peaks.values()) / 1e6:,.0f} MB")
    if options.out:
        dc.save(model, options.out)


if __name__ == "__main__":
    main()
