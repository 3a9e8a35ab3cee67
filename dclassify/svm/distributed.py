"""One large machine, solved by all the workers at once.

Each block keeps the scores and coefficients of its own rows. In a round, the blocks apply the last
update and offer their violators, which merge into one working set. The lead worker optimises
that set with the ordinary solver, and the rows that moved are the next update.

Only working sets and updates cross the network. A block that is lost replays the updates so far.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dclassify.data.block import Block
from dclassify.data.randomness import derive_seed
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers, Singles
from dclassify.engine import Job, Workspace, iterate, summarise, workspace
from dclassify.store import Checkpoint
from dclassify.svm import smo
from dclassify.svm.formulations import CostFormulation
from dclassify.svm.kernel import Points
from dclassify.svm.metric import Coordinates
from dclassify.svm.pairwise import Machine, Pair, Trained
from dclassify.svm.sampling import EncodedRows, encode_rows
from dclassify.svm.solver import Problem, default_steps

_ROUND_GOAL = 0.2  # a working set is left when its gap is this share of the problem's
_STEPS_PER_MEMBER = 100
_REDRAW = 7919  # the fractions of its multiples turn one random number into many
_ORDER_SEED = derive_seed(0, "order")


class _Update(NamedTuple):
    members: Integers  # the working set's ids, ascending
    beta: Floats  # their new values
    vectors: Singles  # the rows of those that moved
    changes: Floats


class _Progress(NamedTuple):
    steps: int = 0
    is_over: bool = False
    gap: float = np.inf
    bias: float = 0.0


class _Choice(NamedTuple):
    """How the working set of one round is chosen."""

    size: int
    level: float
    number: int  # of the round


class _Candidates(NamedTuple):
    """Variables, in the order of their rows' random `draws` so that ties fall anywhere."""

    ids: Integers  # twice the row's number, plus 1 for a negative sign
    draws: Floats
    ages: Integers
    score: Floats
    beta: Floats
    bounds: Floats  # the end of the box that is not zero
    X: Singles

    @property
    def variables(self) -> smo.Variables:
        return smo.Variables.of(self.score, self.beta, self.bounds)

    def working_set(self, choice: _Choice) -> "_Candidates":
        """A full working set. Where violators run out, it takes those nearest to being so."""
        everyone, (size, level, number) = np.ones(len(self.ids), bool), choice
        draws = self.draws * (_REDRAW * (number + 1)) % 1  # the same in a block and in a merge
        chosen = smo.choose_working_set(self.variables, everyone, self.ages, size, [level], draws)
        return _Candidates._make(array[chosen] for array in self)

    def merge(self, other: "_Candidates", choice: _Choice) -> "_Candidates":
        order = np.argsort(np.concatenate([self.draws, other.draws]), kind="stable")
        joined = (np.concatenate(both)[order] for both in zip(self, other, strict=True))  # type: ignore[arg-type, var-annotated]
        return _Candidates._make(joined).working_set(choice)


@dataclass(frozen=True)
class DistributedSolver:
    """Trains the machine of a `pair` of classes, or with None that of a numeric target."""

    rows: Rows
    coordinates: Coordinates
    formulation: CostFormulation
    pair: Pair | None
    set_size: int

    def train(self, checkpoint: Checkpoint, name: str) -> Job[Trained]:
        """The updates of each stretch of rounds are saved under `name` and their first number."""
        with workspace() as updates:
            state = _Progress()
            while (piece := f"{name}-round-{len(updates)}") in checkpoint:
                reached, saved = checkpoint.load(piece)
                state = _Progress(*reached)
                for update in saved:
                    updates.append(_Update(*update))
            n_saved = len(updates)

            def save(reached: _Progress) -> None:
                nonlocal n_saved
                if new := [tuple(update) for update in updates[n_saved:]]:
                    checkpoint.save(f"{name}-round-{n_saved}", (tuple(reached), new))
                n_saved = len(updates)

            state = yield from iterate(partial(self._round, updates), state, _is_over, save)
            pieces = yield from summarise(partial(self._support, updates), list.__add__)
        self.formulation.solver.warn_unless(state.gap <= self.formulation.solver.tol)
        ids, vectors, coefficients, objectives = map(np.concatenate, zip(*pieces, strict=True))
        return Trained(
            Machine(ids, vectors, coefficients, state.bias), objectives.sum(), state.steps
        )

    def _round(self, updates: Workspace, state: _Progress) -> Job[_Progress]:
        solver, nbytes = self.formulation.solver, self.set_size * (48 + 4 * self.coordinates.width)
        choice = _Choice(self.set_size, state.bias, len(updates))
        visit = partial(self._offer, updates, choice)
        chosen = yield from summarise(visit, partial(_Candidates.merge, choice=choice), nbytes)
        variables = chosen._replace(beta=chosen.beta.copy()).variables
        violation = smo.find_violation(variables)
        state = state._replace(gap=violation.gap, bias=smo.multipliers(variables, violation)[0])
        steps_left = (solver.max_steps or default_steps(self.rows.n_rows)) - state.steps
        if violation.gap <= solver.tol or steps_left <= 0:
            return state._replace(is_over=True)
        problem = Problem(Points.of(solver.kernel, chosen.X), np.arange(len(chosen.X)), variables)
        goal = max(0.9 * solver.tol, violation.gap * _ROUND_GOAL)
        steps = problem.minimise(goal, min(steps_left, _STEPS_PER_MEMBER * self.set_size))
        changes, by_id = variables.beta - chosen.beta, np.argsort(chosen.ids)
        moved = np.flatnonzero(changes)
        updates.append(
            _Update(chosen.ids[by_id], variables.beta[by_id], chosen.X[moved], changes[moved])
        )
        (bias,) = smo.multipliers(variables, smo.find_violation(variables))
        return state._replace(steps=state.steps + steps, is_over=not len(moved), bias=bias)

    def _offer(self, updates: Workspace, choice: _Choice, block: Block) -> _Candidates:
        return self._up_to_date(updates, choice.number, block)[-1].working_set(choice)

    def _support(self, updates: Workspace, block: Block) -> list[tuple]:
        """The block's support vectors with their coefficients, and its part of the objective."""
        rows, places, slopes, own = self._up_to_date(updates, len(updates), block)
        coefficients = np.bincount(places, own.beta, len(rows.ids))
        at = np.flatnonzero(coefficients)
        at = at[np.argsort(rows.ids[at])]
        return [(rows.ids[at], rows.X[at], coefficients[at], [own.beta @ (slopes - own.score) / 2])]

    def _up_to_date(
        self, updates: Workspace, n_updates: int, block: Block
    ) -> tuple[EncodedRows, Integers, Floats, _Candidates]:
        """The block's rows; each variable's row and linear term; and the variables."""
        rows = block.cached("rows", partial(self._read, block), updates)
        places, signs, linear, upper = self.formulation.pose(rows.target, rows.weights)
        ids, slopes = 2 * rows.ids[places] + (signs < 0), signs * linear
        untouched = 0, np.zeros(len(ids), np.int64), -slopes, np.zeros(len(ids))
        n_applied, ages, score, beta = block.recall("variables", updates) or untouched
        for update in updates[n_applied:n_updates]:
            moves = self.formulation.solver.kernel.expand(rows.X, update.vectors, update.changes)
            is_member = np.isin(ids, update.members)
            ages, score, beta = (ages + 1) * is_member, score - moves[places], beta.copy()
            beta[is_member] = update.beta[np.searchsorted(update.members, ids[is_member])]
        block.keep("variables", (n_updates, ages, score, beta), updates)
        own = ids, rows.draws[places], ages, score, beta, signs * upper, rows.X.take(places, 0)
        return rows, places, slopes, _Candidates(*own)

    def _read(self, block: Block) -> EncodedRows:
        classes = None if self.pair is None else np.array(self.pair)
        rows = encode_rows(self.rows, self.coordinates, _ORDER_SEED, classes, block)
        self.formulation.solver.kernel.require_range(rows.X)
        return (rows if self.pair is None else rows.signed(self.pair)).take(np.argsort(rows.draws))


def _is_over(state: _Progress) -> bool:
    return state.is_over
