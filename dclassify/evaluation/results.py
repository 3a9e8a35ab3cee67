"""What an evaluation found, as tables, text, plain data and pictures."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from dclassify.evaluation import wording
from dclassify.evaluation.tables import EvaluationTables
from dclassify.io.files import Address

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from dclassify.report import Report


class Evaluation(EvaluationTables):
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
    roc, cumulative, lift, precision_recall, reliability : DataFrame
        Curves indexed by class, so `roc.loc[[label]]` is one class's.
    thresholds : DataFrame
        The positive class's counts, rates and, given costs, the mean cost at each threshold.
    calibration_error, mean_cost : float
        The mean gap of the reliability curve, and the cost of a row. NaN where there is none.
    roc_auc_error : float
        The most by which binning can have moved any class's ROC AUC; 0 if the curves are exact.
    per_target, sample : DataFrame
        In regression: the measures of each target, and some rows' actual and predicted values.
    positive_class : a label, or None
        The class of `precision`, `recall`, `f1`, `roc_auc` and `average_precision`.
    is_training_table : bool
        Whether these are the rows that the model was trained on.
    n_rows : int
        The rows that have a label and a positive weight.
    """

    def to_dict(self) -> dict[str, Any]:
        """Everything but the curves, as strict JSON data: an undefined figure is None."""
        return wording.as_data(self)

    def report(self) -> "Report":
        """The tables and pictures, ready to save as HTML or Excel."""
        return self._report(brief=False)

    def to_html(self, path: Address | None = None) -> str:
        """One page that opens offline. It is also written to `path`, if that is given."""
        return self.report().to_html(path)

    def to_excel(self, path: Address) -> None:
        """The report's tables and curves, a sheet each."""
        self.report().to_excel(path)

    def plot_roc(self, classes: Iterable[Any] | None = None, ax: "Axes | None" = None) -> "Axes":
        """The share of each class found, against the share of the other rows taken with it."""
        return _plots().plot_curves(self, "roc", classes, ax)

    def plot_cumulative(
        self, classes: Iterable[Any] | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """The share of each class found, against the share of all rows taken by falling score."""
        return _plots().plot_curves(self, "cumulative", classes, ax)

    def plot_lift(self, classes: Iterable[Any] | None = None, ax: "Axes | None" = None) -> "Axes":
        """How many times richer in each class the best-scored rows are than the whole table."""
        return _plots().plot_curves(self, "lift", classes, ax)

    def plot_precision_recall(
        self, classes: Iterable[Any] | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """The share of the rows taken that are in each class, against the share of it found."""
        return _plots().plot_curves(self, "precision_recall", classes, ax)

    def plot_reliability(
        self, classes: Iterable[Any] | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """The share of rows that are in each class, against their predicted probability."""
        return _plots().plot_curves(self, "reliability", classes, ax)

    def plot_confusion(self, values: str = "confusion", ax: "Axes | None" = None) -> "Axes":
        """A heat map of the table that `values` names: "confusion", "recall" or "precision"."""
        return _plots().plot_confusion(self, values, ax)

    def plot_predictions(self, target: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Predicted against actual values of a sample of rows, for one target or the first."""
        return _plots().plot_predictions(self, target, ax)

    def plot_errors(self, target: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """A histogram of the errors of a sample of rows, for one target or the first."""
        return _plots().plot_errors(self, target, ax)

    def __repr__(self) -> str:
        return wording.as_text(self)

    def _repr_html_(self) -> str:
        return self._report(brief=True)._repr_html_()

    def _report(self, brief: bool) -> "Report":
        from dclassify.evaluation.report import evaluation_report

        return evaluation_report(self, brief)


def _plots() -> Any:
    from dclassify.evaluation import plots  # Matplotlib is slow to import, and often not needed

    return plots
