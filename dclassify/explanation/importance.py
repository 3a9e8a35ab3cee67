"""Permutation importance: how much worse a model does when one column is shuffled.

Rows are sampled from the whole table and shuffled among each other, so it does not matter how the
table is sorted or partitioned. Each class is sampled at its own rate, and weighted back.
"""

from typing import Any

import numpy as np
import pandas as pd

from dclassify.base import check_integer
from dclassify.data.block import Block
from dclassify.data.parts import WEIGHT
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers
from dclassify.engine import parallel_map
from dclassify.evaluation import find_measure, measure
from dclassify.evaluation.passes import plan_tallies, sample_by_class
from dclassify.explanation.samples import MAX_CELLS, collect
from dclassify.explanation.scores import as_predictor, input_of_columns


def permutation_importance(
    model: Any,
    data: Any,
    target: Any = None,
    sample_weight: Any = None,
    *,
    scoring: str | None = None,
    pos_label: Any = None,
    n_repeats: int = 5,
    max_rows: int = 20_000,
    random_state: int = 0,
) -> pd.DataFrame:
    """A row for each input, the most important first, with `importance` and its `std`.

    The importance is how much worse a measure gets when the column is shuffled. Use rows that the
    model has not seen.

    Parameters
    ----------
    target, sample_weight, pos_label : as for `evaluate`
    scoring : a measure's name, which heads the result's columns; by default "roc_auc" or "rmse"
    n_repeats : how often each column is shuffled
    max_rows : a larger table is sampled down to about this many
    random_state : seeds the shuffles
    """
    check_integer("n_repeats", n_repeats, at_least=1)
    check_integer("max_rows", max_rows, at_least=2)
    check_integer("random_state", random_state, at_least=0)
    pos_label = getattr(model, "pos_label", None) if pos_label is None else pos_label
    model = as_predictor(model)
    schema = model.schema_
    name = scoring or ("roc_auc" if schema.n_classes else "rmse")
    judge = find_measure(name, schema.n_classes > 0)
    with model._scoring_table(data, target, sample_weight) as table:
        rows = table.run(sample_by_class(table.rows, min(max_rows, MAX_CELLS // schema.n_columns)))
        intact = table.run(measure(model, rows, [name], pos_label))[name]
        if np.isnan(intact):
            raise ValueError(f"{name} is undefined on these rows. Choose another measure.")
        tallier = table.run(plan_tallies(model, rows, {judge.tally}, pos_label))
        sample = table.run(collect(rows))
    values, target, weights = sample.values, sample.target, sample.weight
    owners, whole = input_of_columns(schema), Rows(rows.schema, len(sample), n_blocks=1)
    random = np.random.default_rng(random_state)
    shuffles = [_shuffle(weights, random) for _ in range(n_repeats)]

    def score(place: int, donors: Integers) -> float:
        shuffled = values.copy()
        shuffled[:, owners == place] = values[:, owners == place][donors]
        block = Block.of(shuffled, target, sides={WEIGHT: weights})
        return judge.read(tallier.finish(tallier.of_block(model, whole, block))[judge.tally])

    used, found = np.unique(owners), np.full((len(schema.inputs), n_repeats), intact)
    pairs = [(place, donors) for place in used for donors in shuffles]
    found[used] = np.reshape(parallel_map(lambda pair: score(*pair), pairs), (-1, n_repeats))
    losses = intact - found if judge.higher_is_better else found - intact
    means = losses.mean(axis=1)
    means[np.abs(means) < 1e-12 * abs(intact)] = 0  # errors of rounding
    result = pd.DataFrame({"importance": means, "std": losses.std(axis=1)})
    result = result.set_axis(pd.Index(schema.inputs, name="column")).rename_axis(columns=name)
    return result.sort_values("importance", ascending=False, kind="stable")


def _shuffle(weights: Floats, random: np.random.Generator) -> Integers:
    """Rows in random order, each as often as its weight says: once, if all weights are equal."""
    ends = np.cumsum(weights / weights.mean())
    drawn = np.searchsorted(ends, np.arange(len(weights)) + random.uniform(0.001, 0.999))
    return random.permutation(drawn)
