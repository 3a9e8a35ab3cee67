"""Score a table of any size on the workers, which write the results as a folder of Parquet files.

    python batch_scoring.py table/ scores/ --model model.dcm

The results keep the columns that the model does not use, such as ids. They replace those of an
earlier run. Without --model, a small ensemble is trained for the example table. No row passes
through the client. This script needs no other file, so it can be copied anywhere.
"""

import argparse
import re
import time
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd

import dclassify as dc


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


def earlier_results(system, out):
    """The files of an earlier run. A folder that holds anything else is refused."""
    files = system.find(out)
    for file in files:
        if not re.fullmatch(r"/scores-\d+\.parquet", file.removeprefix(out)):
            raise SystemExit(f"{file} is not a file of scores. Give a folder of their own.")
    return files


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="of the table; if empty, an example is written")
    parser.add_argument("--rows", type=int, default=100_000_000, help="of the example")
    parser.add_argument("--columns", type=int, default=16, help="of the example")
    parser.add_argument("--workers", type=int, default=2, help="0 for local threads")
    parser.add_argument("--memory", default="1.5GB", help="the limit of each worker")
    parser.add_argument("--scheduler", help="join a cluster whose workers see the folder")
    parser.add_argument("out", help="a folder, or any fsspec address")
    parser.add_argument("--model", help="a saved model")
    parser.add_argument("--keep", action="append", default=[], help="a model's column to copy too")
    return parser.parse_args()


def main():
    options = parse_options()
    folder = options.folder.resolve()
    if not any(folder.glob("*")):
        write_example(folder, options.rows, options.columns)
    system, out = fsspec.url_to_fs(options.out)
    if Path(out).resolve() == folder:
        raise SystemExit("The scores would replace the table. Give them another folder.")
    earlier = earlier_results(system, out)
    if options.model:
        model = dc.load(options.model)
    else:
        model = dc.BaggingClassifier(dc.DecisionTreeClassifier(max_depth=10), 10, random_state=0)
        model.fit(example_rows(min(options.rows, 200_000), options.columns, seed=0), "target")
    workers = None if options.scheduler else options.workers
    with dc.connect(workers, options.scheduler, memory_limit=options.memory):
        start = time.perf_counter()
        table = dc.read_table(folder, schema=model.schema_)
        used = {*model.schema_.names, *model.schema_.target_names}
        kept = [name for name in table.columns if name not in used]
        results = model.predict_table(table, keep=[*dict.fromkeys(kept + options.keep)])
        if earlier:
            system.rm(earlier)
        # The index counts the table's rows, so results can be joined back to them.
        results.rename_axis("row").to_parquet(
            system.unstrip_protocol(out),
            compression="zstd",
            name_function="scores-{:06}.parquet".format,
        )
        seconds = time.perf_counter() - start
    print(f"Scored {table.divisions[-1] + 1:,} rows into {options.out} in {seconds:.1f} s")


if __name__ == "__main__":
    main()
