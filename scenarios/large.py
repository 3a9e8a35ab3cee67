"""What the benchmarks of large tables share: a table on disk, and the workers' memory."""

import resource
import sys
import time

import pyarrow.dataset

import dclassify as dc
from scenarios.synthetic import write_table

TEST_ROWS = 200_000


def provide_table(folder, n_rows, n_columns, n_classes=2):
    if not (folder.is_dir() and any(folder.iterdir())):
        print(f"Writing {n_rows:,} x {n_columns} to {folder}", flush=True)
        write_table(folder, n_rows, n_columns, n_classes)
    found = pyarrow.dataset.dataset(folder)
    shape = found.count_rows(), len(found.schema) - 1
    if shape != (n_rows, n_columns):
        raise SystemExit(f"{folder} holds {shape[0]:,} x {shape[1]}. Give those, or a new folder.")
    return folder.resolve()


def peak_memory():
    """Of this process, in bytes. Linux counts kilobytes, and macOS bytes."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def train(model, folder, client, test):
    """Fit the model, and say what that took. The peaks are since each process started."""
    first_workers = set(client.nthreads()) if client else set()
    start = time.perf_counter()
    model.fit(dc.read_table(folder), "target")
    seconds = time.perf_counter() - start
    peaks = client.run(peak_memory) if client else {}
    return {
        "seconds": seconds,
        "accuracy": float((model.predict(test) == test["target"]).mean()),
        "workers restarted": len(first_workers - set(peaks)),
        "worker peak, MB": max(peaks.values(), default=0) // 10**6,
        "client peak, MB": peak_memory() // 10**6,
    }
