"""Naive Bayes: test errors, link learning beside pgmpy, and growth with the rows.

python -m scenarios.benchmarks.bayes --data FOLDER [errors] [speed] [growth]
"""

import pandas as pd

import dclassify as dc
from scenarios.benchmarks.harness import equal_threads, load_split, make_parser, print_table, timed
from scenarios.synthetic import make_frame


def classification_tables(folder):
    """The name, training part and test part of every table that has classes."""
    for path in sorted(folder.glob("*.parquet")):
        train, test = load_split(folder, path.stem)
        if "target" in train and not pd.api.types.is_float_dtype(train["target"]):
            yield path.stem, train, test


def error(model, test):
    return 100 * float((model.predict(test) != test["target"]).mean())


def majority_error(train, test):
    return 100 * float((test["target"] != train["target"].mode()[0]).mean())


def errors(options):
    records = []
    for name, train, test in classification_tables(options.data):
        record = {"table": name, "largest class": majority_error(train, test)}
        for title, links in (("no links", None), ("default", "tree")):
            record[title] = error(dc.NaiveBayesClassifier(links).fit(train, "target"), test)
        records.append(record)
    print_table("Test error, %", records)


def as_levels(table, n_intervals=8):
    """Both sides get the same complete categories, since pgmpy takes neither numbers nor gaps."""
    table = table.copy()
    for name in table.select_dtypes("number"):
        if table[name].nunique() > n_intervals:
            table[name] = pd.qcut(table[name], n_intervals, labels=False, duplicates="drop")
    return table.loc[:, table.nunique() > 1].astype("str").fillna("none").astype("category")


def speed(options):
    from pgmpy.estimators import TreeSearch

    def pgmpy_links(table):
        search = TreeSearch(table, root_node=table.columns[0], n_jobs=options.threads)
        network = search.estimate("tan", class_node="target", show_progress=False)
        return {frozenset(edge) for edge in network.edges if "target" not in edge}

    records = []
    for name in ("adult", "letter", "mushroom"):
        table = as_levels(load_split(options.data, name)[0])
        model = dc.NaiveBayesClassifier(criterion="mic")
        pgmpy_links(table.iloc[:200, -4:])  # starts its worker processes
        ours, _ = timed(model.fit, table, "target", repeats=5)
        theirs, links = timed(pgmpy_links, table)
        same = len(links & set(map(frozenset, model.linked_pairs_)))
        times = {"dclassify, s": ours, "pgmpy, s": theirs, "ratio": theirs / ours}
        records.append({"table": name, **times, "same links": f"{same} of {len(links)}"})
    print_table("Learning the links", records)


def print_growth(model, n_rows):
    table = make_frame(10 * n_rows, 28, seed=1)
    model.fit(table[:1000], "target")
    small, _ = timed(model.fit, table[:n_rows], "target", repeats=2)
    large, _ = timed(model.fit, table, "target", repeats=2)
    record = {f"{n_rows:,} rows, s": small, f"{10 * n_rows:,} rows, s": large}
    print_table("Ten times the rows", [{**record, "ratio": large / small}])


def growth(options):
    print_growth(dc.NaiveBayesClassifier(), 100_000)


def run(description, parts):
    by_name = {part.__name__: part for part in parts}
    parser = make_parser(description)
    parser.add_argument("parts", nargs="*", default=list(by_name), help=", ".join(by_name))
    options = parser.parse_args()
    with equal_threads(options.threads):
        for name in options.parts:
            by_name[name](options)


if __name__ == "__main__":
    run(__doc__, [errors, speed, growth])
