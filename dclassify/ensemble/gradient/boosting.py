"""The rounds of one fit, as a job.

The members advance together, and training stops on the loss that they have on their held-out rows.
A lead worker runs the rounds in stretches. Between them the client draws the progress bar and
writes the checkpoint.
"""

import math
import operator
import time
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from dclassify.data.randomness import derive_seed
from dclassify.data.types import Floats, Singles
from dclassify.engine import Job, Workspace, iterate, on_lead, progress, workspace
from dclassify.ensemble.gradient.layout import NODE, RECIPE
from dclassify.ensemble.gradient.leaves import Round, finish_round
from dclassify.ensemble.gradient.quantising import MAX_CURVATURE, MAX_GRADIENT
from dclassify.ensemble.gradient.rowstate import Measures, RowState, spread_of
from dclassify.ensemble.gradient.sites import Gathered, InBlocks, Problem, Rounds
from dclassify.store.checkpoint import Checkpoint

# A held-out loss must fall by this share, and by this much, to count as better.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-4, 1e-6
GATHERED_ROWS, GATHERED_CELLS = 2**17, 2**25
SECONDS_BETWEEN_SAVES = 1.0
_LEAST_PEAK = 1e-20

# What the leading process holds of each fit. Like any cache, it is made again when it is missing.
_SITES: WeakKeyDictionary[Workspace, tuple[Gathered | InBlocks, Gathered | None]]
_SITES = WeakKeyDictionary()


@dataclass
class Course:
    """How far training has got."""

    n_rounds: int
    best_round: int
    best_loss: float = math.inf
    losses: list[tuple[float, float]] = field(default_factory=list)  # of the new rounds
    prepared: tuple[Measures, Singles] | None = None  # for the next round, with the spread

    def add(self, trained: float, held_out: float) -> None:
        self.n_rounds += 1
        self.losses.append((trained, held_out))
        is_better = held_out < self.best_loss * (1 - RELATIVE_TOLERANCE) - ABSOLUTE_TOLERANCE
        if is_better or not self.best_round:
            self.best_round, self.best_loss = self.n_rounds, held_out


def boost(
    problem: Problem, earlier: list[Round], checkpoint: Checkpoint, name: str
) -> Job[tuple[list[Round], Floats]]:
    """The rounds to keep, the earlier ones included, and the two losses after each new one."""
    plan, course = problem.plan, Course(len(earlier), len(earlier))
    is_over = partial(_is_over, plan.n_rounds, plan.patience)
    total = None if plan.patience else plan.n_rounds  # an early stop cannot be foreseen
    with workspace() as space, progress(total, "boosting", "round", len(earlier)) as bar:
        for item in (problem, *earlier):
            space.append(item)
        if earlier and plan.patience:
            _, (_, course.best_loss) = yield from on_lead(partial(_prepare, space), quick=True)
        saver = _Saver(checkpoint, name, space, course)
        while not is_over(course) and saver.load():
            while saver.loaded and not is_over(course):
                round, losses = saver.loaded.pop(0)
                space.append(round)
                course.add(*losses)

        def reached(course: Course) -> None:
            bar.update(course.n_rounds - bar.n)
            saver.course = course
            saver.save(SECONDS_BETWEEN_SAVES)

        try:
            course = yield from iterate(
                partial(_round, space), course, is_over, reached, quick=True
            )
        finally:
            saver.save(0.0)
    n_kept = course.best_round if plan.patience else course.n_rounds
    return space[1 : 1 + n_kept], np.reshape(course.losses, (-1, 2)) * problem.loss.unit


def _is_over(n_rounds: int, patience: int | None, course: Course) -> bool:
    is_stale = patience is not None and course.n_rounds - course.best_round >= patience
    return is_stale or course.n_rounds >= n_rounds


def _round(space: Workspace, course: Course) -> Job[Course]:
    problem: Problem = space[0]
    rules, rounds = problem.rules, Rounds(space, course.n_rounds)
    site, _ = yield from _sites(space)
    measures, spread = course.prepared or (yield from _prepare(space))[0]
    recipes = _recipes(problem, course.n_rounds, measures)
    nodes = np.zeros((len(recipes), 2 * rules.max_leaves - 1), NODE)
    sums = yield from site.grow(rounds, spread, recipes, nodes)
    rate = problem.plan.rate_of(course.n_rounds)
    space.append(finish_round(nodes, sums, recipes, rules.monotone, rate, problem.loss.max_step))
    course.prepared, losses = yield from _prepare(space)
    course.add(*losses)
    return course


def _sites(space: Workspace) -> Job[tuple[Gathered | InBlocks, Gathered | None]]:
    """The training rows, and those of an `eval_set`."""
    if space not in _SITES:
        problem: Problem = space[0]
        n_cells = problem.n_rows * len(problem.rules.sources)
        is_small = problem.n_rows <= GATHERED_ROWS and n_cells <= GATHERED_CELLS
        site = (yield from Gathered.fetch(space)) if is_small else InBlocks(problem)
        _SITES[space] = site, Gathered(problem, *problem.evaluation) if problem.evaluation else None
    return _SITES[space]


def _prepare(space: Workspace) -> Job[tuple[tuple[Measures, Singles], tuple[float, float]]]:
    """Find the gradients after the rounds so far, and the training and held-out losses."""
    problem: Problem = space[0]
    site, evaluation = yield from _sites(space)
    rounds, n_members = Rounds(space, len(space) - 1), problem.plan.n_members
    spread = np.empty(0, np.float32)
    if (share := problem.loss.spread_share) is not None:
        counts = yield from site.visit(RowState.count_residuals, operator.add, rounds)
        spread = spread_of(counts, share).reshape(n_members, -1, 1)  # type: ignore[assignment]
    measures = yield from site.visit(RowState.derive, Measures.merge, rounds, spread)
    trained, weight, held_out, held_weight = measures.totals.sum(axis=0).tolist()
    if evaluation is not None:
        evaluated = yield from evaluation.visit(RowState.derive, None, rounds, spread)
        held_out, held_weight = evaluated.totals.sum(axis=0)[2:].tolist()
    if not weight or (problem.held_out and not held_weight):
        raise ValueError(
            f"The table has too few rows (n_samples={problem.n_rows}) to hold some out. Change "
            "validation_fraction, or set early_stopping=False."
        )
    return (measures, spread), (trained / weight, held_out / held_weight if held_weight else np.nan)


def _recipes(problem: Problem, n_before: int, measures: Measures) -> np.ndarray:
    plan, n_outputs = problem.plan, len(problem.loss.start)
    trees = np.arange(len(measures.peaks))
    peaks, sums = np.maximum(measures.peaks, _LEAST_PEAK), measures.sums
    recipes = np.empty(len(trees), RECIPE)
    seeds = derive_seed(problem.seed, "round", n_before) + trees * 0x1E3779B97F4A7C15
    recipes["seed"], recipes["member"] = seeds & (2**63 - 1), trees // n_outputs
    recipes["gradient_scale"] = MAX_GRADIENT / peaks[:, 0]
    recipes["curvature_scale"] = MAX_CURVATURE / peaks[:, 1]
    recipes["noise"] = sums[:, 0] / (sums[:, 1] + _LEAST_PEAK)
    recipes["l2"], recipes["subsample"] = plan.l2, plan.subsample
    recipes["max_features"], recipes["max_depth"] = plan.max_features, plan.depth_limit
    recipes["random_cuts"] = (n_before + trees) * plan.random_cuts % 1 < plan.random_cuts
    return recipes


class _Saver:
    """Keeps rounds in the checkpoint, in pieces that are named by their first round."""

    def __init__(self, checkpoint: Checkpoint, name: str, space: Workspace, course: Course) -> None:
        self.checkpoint, self.name, self.space, self.course = checkpoint, name, space, course
        self.loaded: list[tuple[Round, tuple[float, float]]] = []
        self._n_saved, self._saved_at = course.n_rounds, time.monotonic()

    def load(self) -> bool:
        """Read the next piece into `loaded`, if there is one."""
        if self._piece not in self.checkpoint:
            return False
        for nodes, roots, losses in self.checkpoint.load(self._piece):
            self.loaded.append((Round(nodes.view(NODE).copy(), roots.copy()), losses))
        self._n_saved += len(self.loaded)
        return True

    def save(self, seconds: float) -> None:
        """Write the new rounds, if that long has passed since the last time."""
        n_new = self.course.n_rounds - self._n_saved
        if self.checkpoint.folder and n_new > 0 and time.monotonic() - self._saved_at >= seconds:
            rounds = self.space[1 + self._n_saved : 1 + self.course.n_rounds]
            each = zip(rounds, self.course.losses[-n_new:], strict=True)
            piece = [(new.nodes.view(np.uint8), new.roots, losses) for new, losses in each]
            self.checkpoint.save(self._piece, piece)
            self._n_saved, self._saved_at = self.course.n_rounds, time.monotonic()

    @property
    def _piece(self) -> str:
        return f"{self.name}-{self._n_saved}"
