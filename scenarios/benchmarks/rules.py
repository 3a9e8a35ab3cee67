"""Rules: test errors, mining beside mlxtend's FP-growth, and growth with the rows.

python -m scenarios.benchmarks.rules --data FOLDER [errors] [folds] [speed] [growth]
"""

import pandas as pd
from sklearn.model_selection import StratifiedKFold

import dclassify as dc
from scenarios.benchmarks.bayes import (
    as_levels,
    classification_tables,
    error,
    majority_error,
    print_growth,
    run,
)
from scenarios.benchmarks.harness import load_split, print_table, timed

MINING_TASKS = (
    ("mushroom", 0.2, 4),
    ("mushroom", 0.05, 4),
    ("adult", 0.02, 4),
    ("letter", 0.01, 2),
)


def errors(options):
    records = []
    for name, train, test in classification_tables(options.data):
        model = dc.RuleClassifier().fit(train, "target")
        record = {"table": name, "rules": len(model.rule_set_)}
        record["largest class"] = majority_error(train, test)
        for combine in ("max", "mean"):
            record[combine] = error(model.set_params(combine=combine), test)
        records.append(record)
    print_table("Test error, %", records)


def folds(options):
    records = []
    for name in ("mushroom", "breast_cancer_wisconsin"):
        table, wrong = pd.read_parquet(options.data / f"{name}.parquet"), 0.0
        splitter = StratifiedKFold(10, shuffle=True, random_state=0)
        for train, test in splitter.split(table, table["target"]):
            model = dc.RuleClassifier().fit(table.iloc[train], "target")
            wrong += error(model, table.iloc[test]) * len(test)
        records.append({"table": name, "error": wrong / len(table)})
    print_table("10-fold error, %", records)


def speed(options):
    from mlxtend.frequent_patterns import fpgrowth

    records = []
    for name, support, length in MINING_TASKS:
        table = as_levels(load_split(options.data, name)[0])
        items = pd.get_dummies(table, prefix_sep="=")
        model = dc.RuleClassifier(min_support=support, min_confidence=0, max_length=length)
        ours, _ = timed(model.fit, table, "target", repeats=3)
        theirs, found = timed(fpgrowth, items, support, use_colnames=True, max_len=length + 1)
        classes = set(items.filter(like="target="))
        n_rules = sum(len(each) > 1 and not classes.isdisjoint(each) for each in found["itemsets"])
        task = {"table": name, "support": support, "conditions": length}
        times = {"dclassify, s": ours, "mlxtend, s": theirs, "ratio": theirs / ours}
        records.append({**task, **times, "rules": len(model.rule_set_), "mlxtend's": n_rules})
    print_table("Mining", records)


def growth(options):
    print_growth(dc.RuleClassifier(min_support=0.01, max_length=3, n_bins=5), 100_000)


if __name__ == "__main__":
    run(__doc__, [errors, folds, speed, growth])
