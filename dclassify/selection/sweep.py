"""The sweep: several kinds of model with their grids, compared on shared folds."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from dclassify.base import as_learner, check_choice, check_integer, check_number, warn_if_set
from dclassify.base.state import require
from dclassify.data.folds import Fold, as_folds
from dclassify.data.randomness import derive_seed
from dclassify.data.schema import Task
from dclassify.data.table import Rows
from dclassify.engine import Job, warn
from dclassify.ensemble.integration import IntegrationClassifier, IntegrationRegressor
from dclassify.selection import integration, search
from dclassify.selection.baseline import MajorityClass, MeanValue
from dclassify.selection.candidates import Candidate, as_spaces, expand
from dclassify.selection.leaderboard import leaderboard
from dclassify.selection.saved import ByContent, ByNumber, SavedWork
from dclassify.selection.scoring import Scoring
from dclassify.selection.trials import CandidateResult, Runner
from dclassify.selection.winner import BestModelSearch
from dclassify.store import Checkpoint, Checkpointed, open_checkpoint
from dclassify.store.checkpoint import is_of_format_1

SEARCHES = ("grid", "random", "halving")
DEFAULT_DRAWS = 20
MAX_TRIALS = 1_000_000  # candidates times folds
BASELINE = -1  # its number, which puts it before a candidate that only ties with it


class Sweep(Checkpointed, BestModelSearch):
    """Cross-validate many candidates in parallel, rank them, and refit the best.

    Parameters
    ----------
    candidates : a list of pairs: a model, and a grid or a list of grids. A grid is a dict that
        gives each parameter a list of values or, unless `search` is "grid", a distribution
    cv : the folds, as for `cross_validate`
    scoring : one or more measures, as for `cross_validate`. The first one ranks
    pos_label : the positive class, as for `evaluate`
    search : "grid" for every setting, "random" for `n_iter` of them, or "halving" to start on few
        rows and give more to the better candidates
    n_iter : how many settings are drawn; by default 20, or for halving every setting of the grids
    factor : a round of halving keeps one candidate in this many, and multiplies the rows by it
    refit : whether to fit the best candidate on all the rows
    integrate : how many of the best to combine in `integration_`, or None
    checkpoint : a folder that keeps finished fits, which any later sweep on these rows reuses
    random_state : seeds the folds, the draws, and the models that have no seed of their own

    Attributes
    ----------
    results_ : the leaderboard, best first, with a baseline and the reasons of any failures
    best_estimator_, best_params_, best_score_ : the best candidate, its setting and its mean score
    measure_ : the name of the measure that ranks
    n_rows_ : the number of rows in the table
    positive_class_ : the class that precision, recall, F1 and the areas are about, or None
    integration_ : a fitted `IntegrationClassifier` or `IntegrationRegressor`, if asked for
    """

    positive_class_: Any = None
    n_rows_: int | None = None

    def __init__(
        self,
        candidates: Any,
        *,
        cv: Any = 5,
        scoring: Any = None,
        pos_label: Any = None,
        search: str = "grid",
        n_iter: int | None = None,
        factor: float = 3,
        refit: bool = True,
        integrate: int | None = None,
        checkpoint: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.candidates = candidates
        self.cv = cv
        self.scoring = scoring
        self.pos_label = pos_label
        self.search = search
        self.n_iter = n_iter
        self.factor = factor
        self.refit = refit
        self.integrate = integrate
        self.checkpoint = checkpoint
        self.random_state = random_state

    def plot(self, top: int = 20, ax: Any = None) -> Any:
        """Plot the best candidates' scores, with their spread over the folds."""
        from dclassify.report import plot_sweep

        check_is_fitted(self)
        return plot_sweep(self.results_, self.measure_, top, ax)

    def report(self) -> Any:
        """The leaderboard as a report, which a notebook displays."""
        from dclassify.report import sweep_report

        check_is_fitted(self)
        members = self.integration_.members_ if hasattr(self, "integration_") else None
        results = self.results_.copy()
        results.attrs |= {"targets": list(self.schema_.target_names), "n_rows": self.n_rows_}
        return sweep_report(results, self.measure_, members)

    def to_html(self, path: Any = None) -> str:
        """The report as one self-contained page, which is also written to `path` if given."""
        return self.report().to_html(path)

    def to_excel(self, path: Any) -> None:
        """Write the report as a workbook."""
        self.report().to_excel(path)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """A notebook shows a fitted sweep as its leaderboard."""
        if not hasattr(self, "results_"):
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self.report()._repr_html_()}

    @property
    def _task(self) -> Task | None:  # type: ignore[override]
        return self._learners()[0]._task

    def _learners(self) -> list[Any]:
        return [as_learner(space.model) for space in as_spaces(self.candidates)]

    def _scoring(self) -> Scoring:
        return Scoring.of(self.scoring, self._task == "classification", self.pos_label)

    def _check_parameters(self) -> None:
        if len({learner._task for learner in self._learners()}) > 1:
            raise ValueError("The candidates must be all classifiers or all regressors.")
        if isinstance(self.cv, Iterator):  # it could be read only once
            self.cv = list(self.cv)
        as_folds(self.cv)
        self._scoring()
        check_choice("search", self.search, SEARCHES)
        check_integer("n_iter", self.n_iter, at_least=1, also=[None])
        check_number("factor", self.factor, at_least=1.5)
        check_choice("refit", self.refit, [False, True])
        check_integer("integrate", self.integrate, at_least=2, also=[None])
        if self.search == "grid" and self._n_draws():
            raise ValueError("n_iter and distributions are for search='random' or 'halving'.")

    def _check_state(self) -> None:
        super()._check_state()
        needed = {"candidate", "score", "std", "error"}
        require(isinstance(self.results_, pd.DataFrame) and needed <= {*self.results_}, "results_")

    def _n_draws(self) -> int | None:
        is_finite = all(space.is_finite for space in as_spaces(self.candidates))
        return self.n_iter or (None if is_finite and self.search != "random" else DEFAULT_DRAWS)

    def _candidates(self, seed: int) -> list[Candidate]:
        return expand(as_spaces(self.candidates), self._n_draws(), seed)

    def _sides(self) -> dict[str, Any]:
        folds, candidates = as_folds(self.cv), self._candidates(0)
        if (n_trials := len(candidates) * folds.n_folds * folds.repeats) > MAX_TRIALS:
            raise ValueError(
                f"Candidates times folds come to {n_trials:,}, and the limit is {MAX_TRIALS:,}. "
                "Use search='random' with a smaller n_iter, or fewer folds."
            )
        sides = folds._sides()
        for candidate in candidates:
            with suppress(ValueError):  # a bad parameter fails its own candidate, later
                sides = candidate.learner._sides() | sides
        return sides

    def _training_rows(self, rows: Rows) -> Job[Rows]:
        """The user's own weights: scores use them, and each fit makes its own relative."""
        yield from ()
        return rows

    def _learn(self, rows: Rows) -> Job[None]:
        if self.integrate and len(rows.schema.target_names) > 1:
            raise ValueError("Integration takes one target column. Leave out integrate.")
        if self.search != "halving":
            warn_if_set(self, ["factor"], "without search='halving'")
        checkpoint = yield from self._open_checkpoint(rows)
        seed = checkpoint.seed
        folds = yield from as_folds(self.cv)._plan(rows, seed)
        kept = integration.rows_to_keep(rows, folds, seed) if self.integrate else None
        # The scores in a checkpoint of the first format are those of the second class.
        positive = 1 if checkpoint.is_format_1 and rows.schema.n_classes == 2 else None
        scoring = yield from self._scoring().for_table(rows, positive)
        saved = self._saved_work(checkpoint, folds, scoring)
        runner = Runner(rows, folds, scoring, kept, saved, derive_seed(seed, "halving"))
        finalists = self._candidates(seed)
        records: list[CandidateResult] = []
        if self.search == "halving":
            n_wanted = self.integrate or 1
            finalists, records = yield from search.halve(runner, finalists, self.factor, n_wanted)
        records += yield from runner.run([self._baseline(), *finalists], 1.0)
        best = self._rank(records, runner)[: self.integrate or 1]
        if self.refit or self.integrate:
            models = yield from search.refit(runner, [record.candidate for _, record in best])
            self.best_estimator_ = models[0]
        if kept is not None:
            pairs = [(f"rank_{rank}", record.candidate.learner) for rank, record in best]
            kind = IntegrationClassifier if rows.schema.n_classes else IntegrationRegressor
            make = partial(kind, pairs, cv=self.cv, random_state=seed)
            trials = [[record.trials[fold] for fold in range(len(folds))] for _, record in best]
            job = integration.integrate(make, models, trials, kept, scoring, rows)
            self.integration_ = yield from job

    def _open_checkpoint(self, rows: Rows) -> Job[Checkpoint]:
        if is_of_format_1(self):
            spaces = [space.fingerprint() for space in as_spaces(self.candidates)]
            return open_checkpoint(self, rows, self._seed(), ["refit"], candidates=spaces)
        free = self.get_params(deep=False).keys() - {"random_state"}
        return open_checkpoint(self, rows, self._seed(), free)

    def _saved_work(self, checkpoint: Checkpoint, folds: list[Fold], scoring: Scoring) -> SavedWork:
        if checkpoint.folder is None:
            return SavedWork()
        if checkpoint.is_format_1:
            return ByNumber(checkpoint)
        identities = list(map(as_folds(self.cv)._identity, folds))
        return ByContent(checkpoint, identities, scoring, keeps_answers=bool(self.integrate))

    def _baseline(self) -> Candidate:
        learner = MajorityClass() if self._task == "classification" else MeanValue()
        return Candidate(BASELINE, learner.label, {}, learner, BASELINE)

    def _rank(
        self, records: list[CandidateResult], runner: Runner
    ) -> list[tuple[int, CandidateResult]]:
        """Set the results, and give the finalists that did not fail, best first, with ranks."""
        table = leaderboard(records, runner.scoring, len(runner.folds))
        by_number = {record.candidate.number: record for record in records}
        real = table.drop(index=BASELINE)
        failed = real.dropna(subset="error")
        scored = real.index[real["error"].isna() & (real["row_share"] == 1)]
        if len(failed):
            label, reason = failed.iloc[0][["candidate", "error"]]
            if not len(scored):
                raise ValueError(f"No candidate could be scored. {label} failed with {reason}")
            warn(f"{len(failed):,} of {len(real):,} candidates failed. {label}: {reason}")
        if table.index[0] == BASELINE:
            warn(f"No candidate beats the {table['candidate'].iloc[0]}.")
        ranks = pd.RangeIndex(1, len(table) + 1, name="rank")
        unused = [] if self.search == "halving" else ["row_share"]
        self.results_ = runner.scoring.labelled(table.drop(columns=unused).set_axis(ranks))
        self.positive_class_ = runner.scoring.positive_class
        self.n_rows_ = runner.rows.n_rows
        self.measure_ = runner.scoring.main
        self.best_score_ = float(table.loc[scored[0], "score"])
        self.best_params_ = by_number[scored[0]].candidate.setting
        return [(table.index.get_loc(number) + 1, by_number[number]) for number in scored]

    def _tables(self) -> dict[str, pd.DataFrame]:
        tables = {"Leaderboard": self.results_}
        if hasattr(self, "integration_"):
            tables["Integration"] = self.integration_.members_
        return tables | (self.best_estimator_._tables() if hasattr(self, "best_estimator_") else {})

    def _describe(self) -> list[str]:
        leaders = self.results_.dropna(subset="score").head(10)
        about = f" ({label})" if (label := self.results_.columns.name) else ""
        return [f"Best by {self.measure_}{about}:"] + [
            f"  {row.Index}. {row.score:.4f} {row.candidate}" for row in leaders.itertuples()
        ]
