"""The page of a Bayes network."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

from dclassify.base import train
from dclassify.bayes.forest import best_forest
from dclassify.data.schema import Schema
from dclassify.evaluation.passes import measure
from dclassify.explorer.narrowing import OnAllColumns, network_without
from dclassify.explorer.page import Functions, Page, finite
from dclassify.trees.editing.leaving_out import Names, leaving_with, still_left_out
from dclassify.trees.editing.opening import open_table

SHOWN_PAIRS = 200
SHOWN_CELLS = 6_000


class Version(NamedTuple):
    model: Any  # of all the columns; those left out have no links
    edit: str
    left_out: Names
    measures: dict[str, dict[str, float | None]]  # by sample


class NetworkPage(Page):
    kind = "network"

    def __init__(self, model: Any, data: Any, target: Any, sample_weight: Any, holdout: float):
        opened = open_table(model, data, target, sample_weight, holdout)
        is_trained = hasattr(model, "schema_")
        try:
            if not is_trained:
                model = opened.table.run(train(model, opened.kept))
            model = copy.copy(model)
            if not len(model.links_):  # plain naive Bayes has scored no links
                model.links_ = opened.table.run(model._relinked([], opened.kept)).links_
        except BaseException:
            opened.table.close()
            raise
        self._versions, self._undone = [Version(model, "", (), {})], list[Version]()
        self._start(opened, is_trained)

    @property
    def model(self) -> Any:
        version = self._versions[-1]
        return network_without(version.model, version.left_out)

    def state(self) -> dict[str, Any]:
        model = self.model
        names, scores = model.schema_.names, model._link_scores()
        parents = model.network_.parents.tolist()
        columns = zip(names, self._in_short(model.schema_).names, parents, strict=True)
        return super().state() | {
            "criterion": model.criterion,
            "threshold": model.threshold,
            "measures": self._measures(self._versions[-1]),
            "before": self._measures(self._versions[-2]) if self._versions[1:] else None,
            "leftOut": self._versions[-1].left_out,
            "columns": [
                {"name": name, "shortName": short_name, "parent": parent, "score": scores.get(at)}
                for at, (name, short_name, parent) in enumerate(columns)
            ],
        }

    def views(self) -> Functions:
        return {"pairs": self._pairs, "table": self._table}

    def edits(self) -> Functions:
        return {
            "link": self._link,
            "unlink": self._unlink,
            "learn": self._learn,
            "clear": lambda: self._relink([], "Remove all links"),
            "leave_out": self._leave_out,
            "use": self._use,
            "undo": lambda: _move(self._versions, self._undone, 1, "undo"),
            "redo": lambda: _move(self._undone, self._versions, 0, "redo"),
        }

    def _history(self) -> tuple[list[str], list[str]]:
        return [each.edit for each in self._versions[1:]], [each.edit for each in self._undone]

    def _identity(self) -> Version:
        return self._versions[-1]

    def _measures(self, version: Version) -> dict[str, Any]:
        for name, (table, rows) in self._samples.items():
            if name not in version.measures:
                narrow = network_without(version.model, version.left_out)
                model = OnAllColumns(narrow, version.model.schema_)
                found = table.run(measure(model, rows, ["accuracy", "log_loss"]))
                version.measures[name] = {key: finite(value) for key, value in found.items()}
        return version.measures

    def _pairs(self, column: str | None = None) -> list[dict[str, Any]]:
        """The best-scoring pairs and all the linked ones, of one column or of any."""
        model = self.model
        pairs = model.links_.assign(score=model.links_[model.criterion])
        if column is not None:
            pairs = pairs[(pairs["first"] == column) | (pairs["second"] == column)]
        pairs = pairs.sort_values("score", ascending=False, kind="stable", ignore_index=True)
        shown = pairs[(pairs.index < SHOWN_PAIRS) | pairs["linked"]]
        return shown[["first", "second", "score", "linked"]].to_dict("records")

    def _table(self, column: str) -> dict[str, Any]:
        model = self.model
        position = model.schema_.position(column)
        model.schema_ = self._in_short(model.schema_)
        table = model.probability_table(model.schema_.names[position])
        shown = table[: max(10, SHOWN_CELLS // table.shape[1])]
        return {
            "names": list(table.index.names),
            "labels": shown.index.to_frame().to_numpy().tolist(),
            "probabilities": shown.to_numpy().tolist(),
            "hidden": len(table) - len(shown),
        }

    def _in_short(self, schema: Schema) -> Schema:
        """The columns of `schema`, which may be fewer than the table's, with short names."""
        short = dict(
            zip(self._identity().model.schema_.names, self._short_schema.columns, strict=True)
        )
        return replace(schema, columns=tuple(short[name] for name in schema.names))

    def _link(self, first: str, second: str) -> None:
        model = self.model
        for name in (first, second):
            model.schema_.position(name)  # refuses one that is left out
        self._relink([*model.linked_pairs_, (first, second)], f"Link {first} and {second}")

    def _unlink(self, first: str, second: str) -> None:
        linked = self.model.linked_pairs_
        kept = [pair for pair in linked if set(pair) != {first, second}]
        if kept == linked:
            raise ValueError(f"{first!r} and {second!r} are not linked.")
        self._relink(kept, f"Unlink {first} and {second}")

    def _learn(self, criterion: str, threshold: float) -> None:
        model = self.model.set_params(criterion=criterion, threshold=threshold)
        model._check_parameters()
        links: Any = "tree"
        if self._versions[-1].left_out:
            names = model.schema_.names
            forest = best_forest(len(names), model.links_[criterion].to_numpy(), threshold)
            links = [(names[first], names[second]) for first, second in forest]
        self._relink(links, "Learn the links", criterion=criterion, threshold=threshold)

    def _leave_out(self, column: str) -> None:
        model = self.model
        names = leaving_with(column, model.schema_)
        links = [pair for pair in model.linked_pairs_ if set(pair).isdisjoint(names)]
        self._relink(links, f"Leave out {column}", names)

    def _use(self, column: str) -> None:
        model, _, left_out, _ = self._versions[-1]
        self._add(model, f"Use {column}", still_left_out(column, left_out, model.schema_))

    def _relink(self, links: Any, edit: str, leaving: Names = (), **parameters: Any) -> None:
        whole, _, left_out, _ = self._versions[-1]
        job = copy.copy(whole).set_params(**parameters)._relinked(links, self._opened.kept)
        self._add(self._opened.table.run(job), edit, left_out + leaving)

    def _add(self, model: Any, edit: str, left_out: Names) -> None:
        self._versions.append(Version(model, edit, left_out, {}))
        self._undone.clear()


def _move(source: list[Version], target: list[Version], kept: int, verb: str) -> None:
    if len(source) == kept:
        raise ValueError(f"There is no edit to {verb}.")
    target.append(source.pop())
