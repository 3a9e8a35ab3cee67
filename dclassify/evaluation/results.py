"""What an evaluation found, as tables, text, plain data and pictures."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dclassify.evaluation import wording
from dclassify.evaluation.confusion import Confusion
from dclassify.evaluation.measures import Part, all_measures
from dclassify.evaluation.ranking import Ranking
from dclassify.io.files import Address

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from dclassify.report import Report


class Evaluation:
    """How a model did on a table. `dclassify.evaluate` makes one. All figures are weighted.

    Attributes
    ----------
    measures : dict
        Every measure that the model's output allows, by name.
    confusion, recall, precision : DataFrame
        Actual classes down and predicted classes across: as weights, as shares of each actual
        class, and as shares of each predicted class. Undecided rows have a column of their own.
    per_class : DataFrame
        TP, FP, TN, FN, precision, recall, F and the areas under the curves, a row per class.
    mistakes : DataFrame
        The pairs of classes that were confused, heaviest first.
    roc, cumulative, lift : DataFrame
        Curves indexed by class, so `roc.loc[[label]]` is one class's.
    roc_auc_error : float
        The most by which binning can have moved any class's ROC AUC; 0 if the curves are exact.
    per_target, sample : DataFrame
        In regression: the measures of each target, and some rows' actual and predicted values.
    n_rows : int
        The rows that have a label and a positive weight.
    """

    def __init__(
        self,
        parts: Mapping[Part, Any],
        n_rows: int,
        model: str,
        targets: Sequence[str],
        sample: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        self._parts = parts
        self._sample = sample
        self.n_rows = n_rows
        self.model = model
        self.targets = tuple(targets)
        self.is_classification = Part.CONFUSION in parts
        known = all_measures(self.is_classification).values()
        self.measures = {m.name: m.read(parts[m.part]) for m in known if m.part in parts}

    @property
    def classes(self) -> pd.Index:
        """The model's classes, then the labels that it was not trained on."""
        return self._confusion.classes

    @property
    def unseen_classes(self) -> pd.Index:
        return self.classes[self._confusion.n_known :]

    @property
    def positive_class(self) -> Any:
        """With two classes, the one that `precision`, `recall` and `f1` refer to; else None."""
        return self.classes[1] if self._confusion.n_known == 2 else None

    @property
    def confusion(self) -> pd.DataFrame:
        return self._confusion.table()

    @property
    def recall(self) -> pd.DataFrame:
        return self._confusion.table(shares_of="actual")

    @property
    def precision(self) -> pd.DataFrame:
        return self._confusion.table(shares_of="predicted")

    @property
    def mistakes(self) -> pd.DataFrame:
        return self._confusion.mistakes()

    @property
    def per_class(self) -> pd.DataFrame:
        table = self._confusion.per_class()
        areas = self._parts[Part.RANKINGS].per_class().reindex(range(len(table)))
        return table.assign(**{name: values.to_numpy() for name, values in areas.items()})

    @cached_property
    def roc(self) -> pd.DataFrame:
        return self._curves(Ranking.roc)

    @cached_property
    def cumulative(self) -> pd.DataFrame:
        return self._curves(Ranking.cumulative)

    @cached_property
    def lift(self) -> pd.DataFrame:
        return self._curves(Ranking.lift)

    @property
    def roc_auc_error(self) -> float:
        rankings = self._part(Part.RANKINGS).of_class if self.is_classification else ()
        return max((ranking.roc_auc_error for ranking in rankings), default=0.0)

    @property
    def per_target(self) -> pd.DataFrame:
        measures = self._part(Part.RESIDUALS).per_target()
        return pd.DataFrame(measures, pd.Index(self.targets, name="target"))

    @property
    def sample(self) -> pd.DataFrame:
        self._part(Part.RESIDUALS)
        actual, predicted = self._sample or np.empty((2, 0, len(self.targets)))
        index = pd.Index(self.targets, name="target").repeat(len(actual))
        return pd.DataFrame({"actual": actual.T.ravel(), "predicted": predicted.T.ravel()}, index)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the curves, as strict JSON data: an undefined figure is None."""
        return wording.as_data(self)

    def report(self) -> "Report":
        """The tables and pictures, ready to save as HTML or Excel."""
        return _report().evaluation_report(self)

    def to_html(self, path: Address | None = None) -> str:
        """One page that opens offline. It is also written to `path`, if that is given."""
        return self.report().to_html(path)

    def to_excel(self, path: Address) -> None:
        """The report's tables and curves, a sheet each."""
        self.report().to_excel(path)

    def plot_roc(self, classes: Iterable[Any] | None = None, ax: "Axes | None" = None) -> "Axes":
        """The share of each class found, against the share of the other rows taken with it."""
        return _report().plot_curves(self, "roc", classes, ax)

    def plot_cumulative(
        self, classes: Iterable[Any] | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """The share of each class found, against the share of all rows taken by falling score."""
        return _report().plot_curves(self, "cumulative", classes, ax)

    def plot_lift(self, classes: Iterable[Any] | None = None, ax: "Axes | None" = None) -> "Axes":
        """How many times richer in each class the best-scored rows are than the whole table."""
        return _report().plot_curves(self, "lift", classes, ax)

    def plot_confusion(self, values: str = "confusion", ax: "Axes | None" = None) -> "Axes":
        """A heat map of the table that `values` names: "confusion", "recall" or "precision"."""
        return _report().plot_confusion(self, values, ax)

    def plot_predictions(self, target: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Predicted against actual values of a sample of rows, for one target or the first."""
        return _report().plot_predictions(self, target, ax)

    def plot_errors(self, target: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """A histogram of the errors of a sample of rows, for one target or the first."""
        return _report().plot_errors(self, target, ax)

    def __repr__(self) -> str:
        return wording.as_text(self)

    def _repr_html_(self) -> str:
        return _report().evaluation_report(self, brief=True)._repr_html_()

    @property
    def _confusion(self) -> Confusion:
        return self._part(Part.CONFUSION)

    def _part(self, part: Part) -> Any:
        if part in self._parts:
            return self._parts[part]
        if not self.is_classification:
            raise AttributeError("A regression has no classes. See measures and per_target.")
        raise AttributeError("A classification has no numeric errors. See per_class.")

    def _curves(self, curve: Callable[[Ranking], pd.DataFrame]) -> pd.DataFrame:
        curves = [curve(ranking) for ranking in self._part(Part.RANKINGS).of_class]
        index = self.classes[: len(curves)].repeat([len(each) for each in curves])
        return pd.concat(curves).set_axis(index.rename("class"))


def _report() -> Any:
    import dclassify.report  # Matplotlib is slow to import, and most evaluations draw nothing

    return dclassify.report
