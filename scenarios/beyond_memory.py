"""Train bagging, boosting, naive Bayes or a network on a table larger than the workers' memory.

    python -m scenarios.beyond_memory table/ --rows 100000000 --model bagging --model boosting

At 16 columns the table takes 68 bytes a row, and about twice that in the workers' temporary folders
while they train. With --checkpoint, an ensemble that is stopped goes on from its finished members.
"""

import argparse

import dclassify as dc
from scenarios import large
from scenarios.benchmarks.harness import print_table
from scenarios.synthetic import make_frame

MODELS = ("bagging", "boosting", "bayes", "network")


def make_model(name, n_members, depth, checkpoint=None):
    if name == "bayes":
        return dc.NaiveBayesClassifier()
    if name == "network":
        return dc.NeuralNetworkClassifier(random_state=0)
    kind = dc.BaggingClassifier if name == "bagging" else dc.BoostingClassifier
    tree = dc.DecisionTreeClassifier(max_depth=depth)
    return kind(tree, n_members, random_state=0, checkpoint=checkpoint and f"{checkpoint}/{name}")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    large.add_table_flags(parser, rows=100_000_000)
    large.add_cluster_flags(parser)
    parser.add_argument("--model", action="append", choices=MODELS, help="by default, all")
    parser.add_argument("--members", type=int, default=4, help="of an ensemble")
    parser.add_argument("--depth", type=int, default=5, help="of its trees")
    parser.add_argument("--checkpoint", help="a folder, or any fsspec address")
    options = parser.parse_args(arguments)
    folder = large.provide_table(options.folder, options.rows, options.columns)
    test = make_frame(min(large.TEST_ROWS, options.rows), options.columns)
    lines = []
    with large.connect(options) as client:
        for name in options.model or MODELS:
            model = make_model(name, options.members, options.depth, options.checkpoint)
            lines.append({"model": name} | large.train(model, folder, client, test))
    print_table(f"{options.rows:,} x {options.columns}", lines)
    return lines


if __name__ == "__main__":
    main()
