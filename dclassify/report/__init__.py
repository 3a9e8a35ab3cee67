"""Results for people: Matplotlib pictures, one-file HTML reports and Excel workbooks."""

from dclassify.report.document import Report, check_report_path
from dclassify.report.evaluation_plots import (
    plot_confusion,
    plot_curves,
    plot_errors,
    plot_predictions,
)
from dclassify.report.evaluation_report import evaluation_report
from dclassify.report.model_report import model_report
from dclassify.report.selection_reports import cross_validation_report, sweep_report
from dclassify.report.training_plots import plot_folds, plot_history, plot_importances, plot_sweep

__all__ = [
    "Report",
    "check_report_path",
    "cross_validation_report",
    "evaluation_report",
    "model_report",
    "plot_confusion",
    "plot_curves",
    "plot_errors",
    "plot_folds",
    "plot_history",
    "plot_importances",
    "plot_predictions",
    "plot_sweep",
    "sweep_report",
]
