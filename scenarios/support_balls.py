"""Train a kernel SVM on a table far larger than its workers' memory.

    python -m scenarios.support_balls table/ --rows 100000000 --workers 2 --memory 1.5GB

The table is written to the folder as Parquet, unless it is there already. It takes 68 bytes a row
at 16 columns, and as much again in the workers' temporary folders while they train.
"""

import argparse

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
    test = make_frame(min(TEST_ROWS, options.rows), options.columns)
    with dask.config.set({"dclassify.progress": True}), large.connect(options) as client:
        figures = large.train(model, folder, client, test)
    print(model.describe())
    print(f"Training time: {figures['seconds']:.1f} s")
    print(f"Accuracy on {len(test):,} new rows: {figures['accuracy']:.4f}")
    if client:
        print(f"Workers restarted: {figures['workers restarted']}")
        print(f"Peak memory of a worker: {figures['worker peak, MB']:,} MB")
    if options.out:
        dc.save(model, options.out)


if __name__ == "__main__":
    main()
