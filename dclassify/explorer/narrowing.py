"""A Bayes network without some of its columns, made without reading the table again."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from dclassify.base import Classifier, Prediction
from dclassify.bayes.forest import NO_PARENT
from dclassify.data.block import Block
from dclassify.data.schema import Schema
from dclassify.discrete.coding import starts_of
from dclassify.trees.editing.leaving_out import Names, narrowed


def network_without(model: Any, left_out: Names) -> Any:
    """A copy of `model` that does not use these columns. None of them may have a link."""
    narrow = copy.copy(model)
    if not left_out:
        return narrow
    schema, coding, network = model.schema_, model.coding_, model.network_
    narrow.schema_, is_kept, new_position = narrowed(schema, left_out)
    kept = np.flatnonzero(is_kept)
    entries = [coding.of_column(at) for at in kept]
    narrow.coding_ = replace(
        coding,
        is_category=coding.is_category[kept],
        sizes=coding.sizes[kept],
        starts=starts_of([len(each) for each in entries]),
        entries=np.concatenate(entries),
    )
    parents, keeps_gaps = network.parents[kept], is_kept[network.gaps]
    narrow.network_ = replace(
        network,
        parents=np.where(parents == NO_PARENT, NO_PARENT, new_position[parents]),
        sizes=network.sizes[kept],
        tables=np.concatenate([network.table(at).reshape(-1, schema.n_classes) for at in kept]),
        gaps=new_position[network.gaps[keeps_gaps]],
        gap_rates=network.gap_rates[keeps_gaps],
    )
    is_dropped = model.links_[["first", "second"]].isin(list(left_out)).any(axis=1)
    narrow.links_ = model.links_[~is_dropped].reset_index(drop=True)
    return narrow


class OnAllColumns(Classifier):
    """Lets a network be measured on a table that still has the columns which it leaves out."""

    def __init__(self, network: Any, schema: Schema) -> None:
        self.network, self.schema_ = network, schema
        self._kept = np.flatnonzero(np.isin(schema.names, network.schema_.names))

    def _predict(self, block: Block) -> Prediction:
        return self.network._predict(Block.of(block.values.take(self._kept, axis=1)))
