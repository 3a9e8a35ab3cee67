"""The page of a Bayes network."""

import copy
from typing import Any, NamedTuple

from dclassify.base import train
from dclassify.evaluation.passes import measure
from dclassify.explorer.page import Functions, Page, finite
from dclassify.trees.editing.opening import open_table

SHOWN_PAIRS = 200
SHOWN_CELLS = 6_000


class Version(NamedTuple):
    model: Any
    edit: str
    measures: dict[str, dict[str, float | None]]  # by sample


class NetworkPage(Page):
    kind = "network"

    def __init__(self, model: Any, data: Any, target: Any, sample_weight: Any, holdout: float):
        opened = open_table(model, data, target, sample_weight, holdout)
        try:
            if not hasattr(model, "schema_"):
                model = opened.table.run(train(model, opened.kept))
            model = copy.copy(model)
            if not len(model.links_):  # plain naive Bayes has scored no links
                model.links_ = opened.table.run(model._relinked([], opened.kept)).links_
        except BaseException:
            opened.table.close()
            raise
        self._versions, self._undone = [Version(model, "", {})], list[Version]()
        self._start(opened)

    @property
    def model(self) -> Any:
        return copy.copy(self._identity())

    def state(self) -> dict[str, Any]:
        model = self._identity()
        parents, scores = model.network_.parents, model._link_scores()
        columns = zip(model.schema_.names, parents.tolist(), strict=True)
        return super().state() | {
            "criterion": model.criterion,
            "threshold": model.threshold,
            "measures": self._measures(self._versions[-1]),
            "before": self._measures(self._versions[-2]) if self._versions[1:] else None,
            "columns": [
                {"name": name, "parent": parent, "score": scores.get(at)}
                for at, (name, parent) in enumerate(columns)
            ],
        }

    def views(self) -> Functions:
        return {"pairs": self._pairs, "table": self._table}

    def edits(self) -> Functions:
        return {
            "link": self._link,
            "unlink": self._unlink,
            "learn": self._learn,
            "clear": lambda: self._relink(self.model, [], "Remove all links"),
            "undo": lambda: _move(self._versions, self._undone, 1, "undo"),
            "redo": lambda: _move(self._undone, self._versions, 0, "redo"),
        }

    def _history(self) -> tuple[list[str], list[str]]:
        return [each.edit for each in self._versions[1:]], [each.edit for each in self._undone]

    def _identity(self) -> Any:
        return self._versions[-1].model

    def _measures(self, version: Version) -> dict[str, Any]:
        for name, (table, rows) in self._samples.items():
            if name not in version.measures:
                found = table.run(measure(version.model, rows, ["accuracy", "log_loss"]))
                version.measures[name] = {key: finite(value) for key, value in found.items()}
        return version.measures

    def _pairs(self, column: str | None = None) -> list[dict[str, Any]]:
        """The best-scoring pairs and all the linked ones, of one column or of any."""
        model = self._identity()
        pairs = model.links_.assign(score=model.links_[model.criterion])
        if column is not None:
            pairs = pairs[(pairs["first"] == column) | (pairs["second"] == column)]
        pairs = pairs.sort_values("score", ascending=False, kind="stable", ignore_index=True)
        shown = pairs[(pairs.index < SHOWN_PAIRS) | pairs["linked"]]
        return shown[["first", "second", "score", "linked"]].to_dict("records")

    def _table(self, column: str) -> dict[str, Any]:
        table = self._identity().probability_table(column)
        shown = table[: max(10, SHOWN_CELLS // table.shape[1])]
        return {
            "names": list(table.index.names),
            "labels": shown.index.to_frame().to_numpy().tolist(),
            "probabilities": shown.to_numpy().tolist(),
            "hidden": len(table) - len(shown),
        }

    def _link(self, first: str, second: str) -> None:
        model = self.model
        self._relink(model, [*model.linked_pairs_, (first, second)], f"Link {first} and {second}")

    def _unlink(self, first: str, second: str) -> None:
        model = self.model
        kept = [
            pair for pair in model.linked_pairs_ if pair not in ((first, second), (second, first))
        ]
        self._relink(model, kept, f"Unlink {first} and {second}")

    def _learn(self, criterion: str, threshold: float) -> None:
        model = self.model.set_params(criterion=criterion, threshold=threshold)
        self._relink(model, "tree", "Learn the links")

    def _relink(self, model: Any, links: Any, edit: str) -> None:
        edited = self._opened.table.run(model._relinked(links, self._opened.kept))
        self._versions.append(Version(edited, edit, {}))
        self._undone.clear()


def _move(source: list[Version], target: list[Version], kept: int, verb: str) -> None:
    if len(source) == kept:
        raise ValueError(f"There is no edit to {verb}.")
    target.append(source.pop())
