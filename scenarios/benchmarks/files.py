"""Loading a large CSV file on one worker and on two, beside Dask's own reader."""

import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd

import dclassify as dc
from scenarios.benchmarks.harness import make_parser, print_table, timed

BLOCK_ROWS = 50_000


def write_file(path, n_bytes):
    """Decimals, whole numbers, words and dates. One block of rows is repeated."""
    random = np.random.default_rng(0)
    columns = {f"x{at}": random.normal(size=BLOCK_ROWS) for at in range(10)}
    columns["count"] = random.integers(0, 1000, BLOCK_ROWS)
    columns["town"] = random.choice(["Lyon", "Oslo", "New York"], BLOCK_ROWS)
    columns["day"] = np.datetime64("2020-01-01") + random.integers(0, 1500, BLOCK_ROWS)
    header, rows = pd.DataFrame(columns).to_csv(index=False).encode().split(b"\n", 1)
    with path.open("wb") as file:
        file.write(header + b"\n")
        while file.tell() < n_bytes:
            file.write(rows)
    return path


def load(read, path):
    """From the address to every cell as a value. Only a count comes back to the client."""
    return int(read(path).map_partitions(lambda rows: rows.count().sum()).compute().sum())


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--no-peer", action="store_true", help="leave Dask's reader out")
    options = parser.parse_args()
    readers = {"dclassify": dc.read_table}
    if not options.no_peer:
        readers["dask"] = lambda path: dd.read_csv(path, parse_dates=["day"])
    seconds, cells = {}, set()
    with tempfile.TemporaryDirectory() as folder:
        small = write_file(Path(folder, "small.csv"), 35e6)
        large = write_file(Path(folder, "large.csv"), options.gigabytes * 1e9)
        for workers in (1, 2):
            with dc.connect(workers=workers):
                for name, read in readers.items():
                    load(read, small)  # the workers import what they need
                    seconds[name, workers], n_cells = timed(load, read, large)
                    cells.add(n_cells)
    assert len(cells) == 1
    records = [
        {
            "reader": name,
            "one worker, s": seconds[name, 1],
            "two workers, s": seconds[name, 2],
            "speed-up": seconds[name, 1] / seconds[name, 2],
        }
        for name in readers
    ]
    print_table(f"Loading {options.gigabytes:g} GB of CSV", records)


if __name__ == "__main__":
    main()
