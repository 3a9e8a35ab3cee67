"""Score a table of any size on the workers, which write the results as a folder of Parquet files.

    python -m scenarios.batch_scoring table/ scores/ --rows 100000000 --model model.dcm

Without --model, a small ensemble is trained first. No row passes through the client.
"""

import argparse
import time

import dclassify as dc
from scenarios import large
from scenarios.synthetic import make_frame


def small_ensemble(n_rows, n_columns):
    model = dc.BaggingClassifier(dc.DecisionTreeClassifier(max_depth=10), 10, random_state=0)
    return model.fit(make_frame(n_rows, n_columns), "target")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    large.add_table_flags(parser, rows=100_000_000)
    parser.add_argument("out", help="a folder, or any fsspec address")
    large.add_cluster_flags(parser)
    parser.add_argument("--model", help="a saved model")
    options = parser.parse_args(arguments)
    folder = large.provide_table(options.folder, options.rows, options.columns)
    if options.model:
        model = dc.load(options.model)
    else:
        model = small_ensemble(min(large.TEST_ROWS, options.rows), options.columns)
    with large.connect(options):
        start = time.perf_counter()
        results = model.predict_table(dc.read_table(folder, schema=model.schema_))
        # The index counts the table's rows, so results can be joined back to them.
        results.rename_axis("row").to_parquet(options.out, compression="zstd")
        seconds = time.perf_counter() - start
    print(f"Scored {options.rows:,} rows into {options.out} in {seconds:.1f} s")


if __name__ == "__main__":
    main()
