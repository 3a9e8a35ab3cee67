"""Several models on the same rows, and how sure their differences are.

The rows fall into random groups by their numbers, so every model has the same groups. Leaving out
one group at a time (the delete-a-group jackknife) gives the standard error of the paired difference
in any measure that merges over blocks. One pass tallies all the groups.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from dclassify.data.block import Block
from dclassify.data.cells import printable
from dclassify.data.randomness import derive_seed
from dclassify.data.table import Rows
from dclassify.data.weightings import Sample
from dclassify.engine import Job, summarise
from dclassify.evaluation import wording
from dclassify.evaluation.measures import all_measures, all_tallies
from dclassify.evaluation.passes import plan_tallies
from dclassify.evaluation.results import Evaluation
from dclassify.evaluation.tallying import Sums, Tallier, add_sums
from dclassify.io.files import Address
from dclassify.report.wording import figure, title_of

CONFIDENCE = 0.95
MOST_GROUPS, LEAST_GROUPS = 100, 5
GROUPS_BYTES = 2**26  # many classes make large tallies, and so fewer groups
MOST_EDGES = 128  # coarse bins are enough for the spread of an area
GROUP_SEED = derive_seed(0, "comparison")


class Comparison:
    """How several models did on one table. `dclassify.evaluate` makes one from a list or a dict.

    Attributes
    ----------
    evaluations : dict
        Each model's `Evaluation`, by name.
    measures : DataFrame
        A row per measure and a column per model.
    differences : DataFrame
        By model and measure, for each model but the first: its figure less the first model's, and
        the `low` and `high` ends of a 95% interval. The largest error has no interval.
    """

    def __init__(
        self, evaluations: Mapping[str, Evaluation], replicates: Mapping[str, pd.DataFrame]
    ) -> None:
        self.evaluations = dict(evaluations)
        measures = {name: each.measures for name, each in evaluations.items()}
        self.measures = pd.DataFrame(measures).rename_axis("measure")
        first, *others = evaluations
        differences = {
            name: _with_interval(
                self.measures[name] - self.measures[first], replicates[name] - replicates[first]
            )
            for name in others
        }
        self.differences = pd.concat(differences, names=["model"])

    def to_dict(self) -> dict[str, Any]:
        """Everything but the curves, as strict JSON data."""
        return {
            "evaluations": {name: each.to_dict() for name, each in self.evaluations.items()},
            "differences": wording.as_plain(self.differences.reset_index().to_dict("records")),
        }

    def report(self) -> Any:
        """The tables, ready to save as HTML or Excel."""
        from dclassify.report.document import Grid, Report, Section

        sheets = {"Measures": self.measures, "Differences": self.differences}
        sheets = {
            title: table.reset_index(allow_duplicates=True) for title, table in sheets.items()
        }
        sections = [Section(title, "", [Grid.of(table)]) for title, table in sheets.items()]
        subject = printable(", ".join(self.evaluations), 300)
        return Report(wording.heading(self._first), subject, {}, self._notes(), sections, sheets)

    def to_html(self, path: Address | None = None) -> str:
        """The report as one self-contained page, which is also written to `path` if given."""
        return self.report().to_html(path)

    def to_excel(self, path: Address) -> None:
        """Write the report as a workbook."""
        self.report().to_excel(path)

    def __repr__(self) -> str:
        main = list(wording.main_measures(self._first))
        cells = self.measures.loc[main].map(figure).rename(columns=printable)
        for name, rows in self.differences.groupby("model", sort=False):
            texts = rows.droplevel("model").loc[main].map(figure)
            interval = texts["difference"] + " (" + texts["low"] + " to " + texts["high"] + ")"
            cells[f"{printable(name)} less {cells.columns[0]}"] = interval
        table = cells.rename(index=title_of).rename_axis(None).to_string()
        return "\n\n".join([wording.heading(self._first), table, "\n".join(self._notes())])

    @property
    def _first(self) -> Evaluation:
        return next(iter(self.evaluations.values()))

    def _notes(self) -> list[str]:
        notes = [f"Differences are from the first model, with a {CONFIDENCE:.0%} interval."]
        by_model = {name: list(wording.notes(each)) for name, each in self.evaluations.items()}
        for note in dict.fromkeys(note for each in by_model.values() for note in each):
            names = [printable(name) for name, each in by_model.items() if note in each]
            notes.append(note if len(names) == len(by_model) else f"{', '.join(names)}: {note}")
        return notes


def count_groups(n_classes: int) -> int:
    return int(
        np.clip(GROUPS_BYTES // (8 * n_classes * (n_classes + 600) + 1), LEAST_GROUPS, MOST_GROUPS)
    )


def jackknife(model: Any, rows: Rows, pos_label: Any, n_groups: int) -> Job[pd.DataFrame]:
    """A column per measure, and a row for each group that has rows: the figures without it."""
    classification = rows.schema.n_classes > 0
    wanted = all_tallies(classification)
    tallier = yield from plan_tallies(model, rows, wanted, pos_label, binned=True)
    if tallier.edges is not None:
        tallier = replace(
            tallier, edges=[cuts[:: 1 + len(cuts) // MOST_EDGES] for cuts in tallier.edges]
        )
    visit = partial(_group_sums, tallier, model, rows, n_groups)
    groups = list(filter(None, (yield from summarise(visit, _add_each, n_groups * tallier.nbytes))))
    before: list[Sums] = list(accumulate(groups[:-1], add_sums, initial={}))
    after: list[Sums] = list(accumulate(groups[:0:-1], add_sums, initial={}))[::-1]
    measures = [each for each in all_measures(classification).values() if each.name != "max_error"]
    return pd.DataFrame(
        {each.name: each.read(found[each.tally]) for each in measures if each.tally in found}
        for found in map(tallier.finish, filter(None, map(add_sums, before, after)))
    )


def _group_sums(
    tallier: Tallier, model: Any, rows: Rows, n_groups: int, block: Block
) -> list[Sums]:
    groups = (
        Sample(rows.weighting, GROUP_SEED, group / n_groups, (group + 1) / n_groups)
        for group in range(n_groups)
    )
    return [tallier.of_block(model, rows.weighted(group), block) for group in groups]


def _add_each(left: list[Sums], right: list[Sums]) -> list[Sums]:
    return list(map(add_sums, left, right))


def _with_interval(difference: pd.Series, replicates: pd.DataFrame) -> pd.DataFrame:
    freedom = len(replicates) - 1
    errors = np.sqrt(freedom * replicates.var(ddof=0, skipna=False)).reindex(difference.index)
    reach = stdtrit(freedom, (1 + CONFIDENCE) / 2) * errors.astype(float)
    return pd.DataFrame(
        {"difference": difference, "low": difference - reach, "high": difference + reach}
    )
