"""Train a kernel SVM with many classes. Each pair of classes is a job for one worker.

    python -m scenarios.many_class_svm table/ --rows 200000 --classes 40 --workers 2

A pair's rows must fit a worker; the whole table need not.
"""

import argparse
import math
import time

import dclassify as dc
from scenarios import large
from scenarios.synthetic import make_frame


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    large.add_table_flags(parser, rows=200_000)
    large.add_cluster_flags(parser)
    parser.add_argument("--classes", type=int, default=40)
    parser.add_argument("--out", help="save the model here")
    options = parser.parse_args(arguments)
    folder = large.provide_table(options.folder, options.rows, options.columns, options.classes)
    model = dc.SVC(C=3)
    with large.connect(options):
        start = time.perf_counter()
        model.fit(dc.read_table(folder), "target")
        seconds = time.perf_counter() - start
    n_classes = len(model.classes_)
    test = make_frame(min(10_000, options.rows), options.columns, n_classes)
    # The classes are consecutive ranges of one score, so a near miss means something.
    distance = (test["target"] - model.predict(test)).abs().mean()
    print(f"{math.comb(n_classes, 2):,} pairs of classes in {seconds:.1f} s")
    print(f"On new rows the answer is {distance:.2f} of {n_classes} classes away on average.")
    if options.out:
        dc.save(model, options.out)
    return distance


if __name__ == "__main__":
    main()
