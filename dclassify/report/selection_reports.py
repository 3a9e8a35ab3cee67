"""The reports of a cross-validation and of a sweep."""

from functools import partial

import pandas as pd

from dclassify.data.cells import printable
from dclassify.report.document import Cell, Grid, Pictures, Report, Section
from dclassify.report.training_plots import fold_columns, measure_columns, plot_folds, plot_sweep
from dclassify.report.wording import counted, figure, heading_of, predicting, share_text, title_of

BEST_DRAWN = 20

_SPREAD = "The dot is the mean, the line one standard deviation either side, and each tick a fold."
_HALVING = (
    " This was a halving search: every candidate began on a small share of the training rows, and "
    "only the better ones went on to more. Candidates are ranked first by the share that they "
    "reached, since a score from fewer rows tends to be worse."
)


def cross_validation_report(folds: pd.DataFrame, model: object = "") -> Report:
    """The `Report` of `folds`, a table from `cross_validate`, with `model` as its subject."""
    names = measure_columns(folds)
    summary = folds[names].agg(["mean", "std", "min", "max"]).T.rename_axis("measure").reset_index()
    table = (
        folds if "fold" in folds else folds.rename_axis(folds.index.name or "fold").reset_index()
    )
    # Shares can lie on one axis. A measure in the target's own units needs an axis to itself.
    shares = [name for name in names if folds[name].dropna().between(0, 1).all()]
    groups = [shares] * bool(shares) + [[name] for name in names if name not in shares]
    pictures = [
        Pictures([partial(plot_folds, folds, group)], (11, 0.5 + 0.32 * len(group)))
        for group in groups
    ]
    titled = summary.assign(measure=summary["measure"].map(title_of))
    repeats = folds.attrs.get("repeats", 1)
    title = f"Cross-validation in {counted(len(folds) // repeats, 'fold')}"
    return Report(
        title=title + f", repeated {repeats} times" * (repeats > 1),
        subject=printable(" ".join(str(model).split()), 300),
        headlines={title_of(name): figure(folds[name].mean()) for name in names},
        notes=[
            *_problem(folds),
            "Each figure is a mean over the folds, measured on rows that the fit did not see.",
            *_positive_class(folds),
        ],
        sections=[
            Section("Spread", _SPREAD, [*pictures, _grid(titled)]),
            Section("Folds", "", [_grid(table)]),
        ],
        sheets={"Summary": summary, "Folds": table},
    )


def sweep_report(
    results: pd.DataFrame, measure: str = "score", members: pd.DataFrame | None = None
) -> Report:
    """The `Report` of a leaderboard. A `Sweep` makes its own with `report()`.

    `results` has a row per candidate, best first, with "candidate", "score", "std" and more.
    `measure` names the score. `members` is the table of an integration of the best.
    """
    table = results.reset_index(drop=results.index.name is None)
    errors = table["error"] if "error" in table else pd.Series(None, table.index, dtype=object)
    failed = errors.fillna("") != ""
    scored = table[~failed].drop(columns="error", errors="ignore")
    n_candidates = (~table["candidate"].str.startswith("baseline (")).sum()
    headlines = {"Candidates": f"{n_candidates:,}", "Failed": f"{failed.sum():,}"}
    sections, subject = [], "No candidate could be fitted."
    if len(scored):
        best = scored.iloc[0]
        subject = f"Best: {printable(best['candidate'], 300)}"
        scores = {title_of(measure): best["score"], "Standard deviation": best["std"]}
        headlines = {name: figure(value) for name, value in scores.items()} | headlines
        sections += _leaderboard(scored, measure)
    sheets = {"Leaderboard": table}
    if members is not None:
        sheets["Integration"] = members.reset_index()
        about = "The weights of the best candidates, and their errors on held-out rows."
        sections.append(Section("Integration", about, [_grid(sheets["Integration"])]))
    if failed.any():
        failures = _grid(table.loc[failed, ["candidate", "error"]])
        sections.append(Section("Failures", "These candidates could not be fitted.", [failures]))
    notes = [
        *_problem(results),
        "The best of many scores tends to flatter. Judge the winner on rows kept apart.",
        *_positive_class(results),
    ]
    title = f"Sweep of {counted(n_candidates, 'candidate')}"
    return Report(title, subject, headlines, notes, sections, sheets)


def _problem(scores: pd.DataFrame) -> list[str]:
    """`cross_validate` and `Sweep` note the target and the rows in their tables' `attrs`."""
    targets = scores.attrs.get("targets")
    return [f"{predicting(targets, scores.attrs.get('n_rows'))}."] if targets else []


def _positive_class(scores: pd.DataFrame) -> list[str]:
    """A table of scores names it in the heading of its columns."""
    heading = str(scores.columns.name)
    return [f"P{heading[1:]}."] if heading.startswith("positive class") else []


def _leaderboard(scored: pd.DataFrame, measure: str) -> list[Section]:
    height = 0.8 + 0.28 * min(len(scored), BEST_DRAWN)
    picture = Pictures([partial(plot_sweep, scored, measure, BEST_DRAWN)], (11, height))
    details = [*fold_columns(scored), *scored.filter(regex="^param_")]
    columns = scored.drop(columns=details).dropna(axis=1, how="all")
    return [
        Section("Best candidates", _SPREAD + _HALVING * ("row_share" in scored), [picture]),
        Section("Leaderboard", f"The score is {title_of(measure)}.", [_grid(columns)]),
    ]


def _grid(frame: pd.DataFrame) -> Grid:
    times = [name for name in frame if str(name).endswith("seconds")]
    formats = dict.fromkeys(times, lambda seconds: Cell(f"{seconds:,.2f}"))
    formats["row_share"] = lambda share: Cell(share_text(share))
    return Grid.of(frame, lambda name: printable(heading_of(name)), formats)
