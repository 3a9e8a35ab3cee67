"""Write a synthetic table of any size as a folder of Parquet files.

    python -m scenarios.synthetic table/ --rows 100000000 --columns 16

The columns are standard normal. The label follows a curved rule of the first eight, with noise, so
that no model can be perfect.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

ROWS_PER_FILE = 500_000


def make_arrays(n_rows, n_columns=16, n_classes=2, seed=0):
    """A float32 matrix, and class numbers of about equal frequency."""
    random = np.random.default_rng(seed)
    features = random.standard_normal((n_rows, n_columns), dtype=np.float32)
    x = [features[:, column % n_columns] for column in range(8)]
    score = x[0] + x[1] * x[2] + 1.5 * np.sin(2 * x[3]) + 0.5 * (x[4] ** 2 - 1)
    score += 0.5 * (x[5] - x[6] + x[7] + random.standard_normal(n_rows, dtype=np.float32))
    cuts = 2.15 * ndtri(np.arange(1, n_classes) / n_classes)  # 2.15 is the score's deviation
    return features, np.digitize(score, cuts).astype(np.int32)


def make_frame(n_rows, n_columns=16, n_classes=2, seed=0):
    features, classes = make_arrays(n_rows, n_columns, n_classes, seed)
    return pd.DataFrame(features).add_prefix("x").assign(target=classes)


def write_table(folder, n_rows, n_columns=16, n_classes=2):
    """File i has the seed i + 1, which leaves the seed 0 for a test table."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for index, start in enumerate(range(0, n_rows, ROWS_PER_FILE)):
        frame = make_frame(min(ROWS_PER_FILE, n_rows - start), n_columns, n_classes, index + 1)
        path = Path(folder, f"part-{index:05}.parquet")
        frame.to_parquet(path, compression=None, use_dictionary=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=16)
    parser.add_argument("--classes", type=int, default=2)
    options = parser.parse_args()
    write_table(options.folder, options.rows, options.columns, options.classes)


if __name__ == "__main__":
    main()
