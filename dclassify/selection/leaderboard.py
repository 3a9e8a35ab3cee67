"""The table of a sweep's results."""

from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from dclassify.selection.candidates import as_text
from dclassify.selection.scoring import Scoring
from dclassify.selection.trials import CandidateResult

UNDEFINED = "The score is undefined on a fold."


def leaderboard(records: list[CandidateResult], scoring: Scoring, n_folds: int) -> pd.DataFrame:
    """A row per candidate, indexed by its number.

    Those that reached the most rows come first, and among them the best, and in a tie the earliest.
    Failures come last.
    """
    numbers = [record.candidate.number for record in records]
    names = [f"fold_{fold + 1}" for fold in range(n_folds)]
    by_measure = {
        name: pd.DataFrame([record.scores(name, n_folds) for record in records], numbers, names)
        for name in scoring.measures
    }
    folds = by_measure.pop(scoring.main)
    # A fold that leaves the measure undefined for everyone, as one class does ROC AUC, is ignored.
    shared = folds.dropna(axis=1, how="all")
    score = shared.mean(axis=1, skipna=False)
    errors = pd.Series([record.error for record in records], numbers, dtype="str")
    errors = errors.mask(errors.isna() & score.isna(), UNDEFINED)
    fine = errors.isna()
    columns = {
        "candidate": [record.candidate.label for record in records],
        "score": score.where(fine),
        "std": shared.std(axis=1).where(fine),
        **{_free(name): each.mean(axis=1).where(fine) for name, each in by_measure.items()},
        "row_share": [record.share for record in records],
        "fit_seconds": [np.mean([t.seconds for t in r.trials.values()]) for r in records],
        "error": errors,
    }
    settings = [{k: _cell(v) for k, v in record.candidate.setting.items()} for record in records]
    parameters = pd.DataFrame(settings, numbers, dtype=object).add_prefix("param_")
    table = pd.concat([pd.DataFrame(columns, numbers), folds, parameters], axis=1)
    merit = (table["score"] * scoring.sign).round(12)  # equal counts, summed in another order
    return table.iloc[np.lexsort((numbers, -merit, -table["row_share"].where(fine)))]


def _free(measure: str) -> str:
    taken = ("candidate", "score", "std", "row_share", "fit_seconds", "error")
    return f"mean_{measure}" if measure in taken else measure


def _cell(value: Any) -> Any:
    return value if isinstance(value, Number) else as_text(value)
