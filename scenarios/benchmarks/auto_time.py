"""The automatic model's time: on one and two workers, and under a time limit."""

import numpy as np

import dclassify as dc
from scenarios.benchmarks.harness import load_split, make_parser, print_table, timed


def compare_workers(options):
    records = []
    for name in ("spam", "adult"):
        train, test = load_split(options.data, name)
        seconds, answers = [], []
        for n_workers in (1, 2):
            with dc.connect(workers=n_workers):
                dc.AutoClassifier().fit(train.sample(1500, random_state=0), "target")  # a warm-up
                took, model = timed(dc.AutoClassifier().fit, train, "target")
            seconds.append(took)
            answers.append(model.predict_proba(test))
        times = {"one worker": seconds[0], "two": seconds[1], "one / two": seconds[0] / seconds[1]}
        records.append({"table": name} | times | {"identical": np.array_equal(*answers)})
    print_table("Seconds on workers of one thread", records)


def compare_limits(options):
    dc.AutoClassifier("best").fit(load_split(options.data, "adult")[0][:1500], "target")
    records = []
    for name, limit in [("adult", 10), ("letter", 30), ("flights", 20), ("synthetic", 60)]:
        train, test = load_split(options.data, name)
        seconds, model = timed(dc.AutoClassifier(time_limit=limit).fit, train, "target")
        accuracy = model.score(test, "target")
        records.append({"table": name, "limit": limit, "seconds": seconds, "accuracy": accuracy})
    print_table("Time limits on local threads", records)


if __name__ == "__main__":
    arguments = make_parser(__doc__).parse_args()
    compare_workers(arguments)
    compare_limits(arguments)
