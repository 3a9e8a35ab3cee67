"""What the two integrations share: named members, their fitting, and the choice of method."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from dclassify.base import Predictor, as_learner, check_choice, check_number, warn_if_set
from dclassify.base.state import require, require_array
from dclassify.data.block import Block
from dclassify.data.folds import as_folds
from dclassify.data.randomness import derive_seed
from dclassify.data.schema import Schema, listing
from dclassify.data.table import Rows, Table
from dclassify.data.types import Floats, Integers
from dclassify.data.weightings import Weighting
from dclassify.engine import Job, together, workspace
from dclassify.ensemble.integration import members, weighing
from dclassify.ensemble.integration.held_out import FromModels, HeldOut
from dclassify.ensemble.integration.solver import Solution

METHODS = ("lp", "least_squares", "minimax", "manual")


class Integration(Predictor):
    estimators: Any
    method: str
    loss: str
    weights: Any
    cv: Any
    tol: float

    estimators_: list[Any]
    weights_: Floats
    errors_: Floats

    _losses: ClassVar[tuple[str, ...]]  # the first is the default
    _shows_members = False

    @property
    def members_(self) -> pd.DataFrame:
        """Each member's weight and held-out error, by name."""
        check_is_fitted(self)
        names = pd.Index(list(self._named()), name="member")
        table = pd.DataFrame({"weight": self.weights_, "error": self.errors_}, names)
        return table.assign(weighted_by_class=True) if self._weighs_classes() else table

    def predict_table(
        self, X: Any, keep: Sequence[str] | str | bool = (), members: bool = False
    ) -> Any:
        """The result table. `members` adds each member's prediction and weight."""
        shown = copy.copy(self)
        shown._shows_members = members
        return Predictor.predict_table(shown, X, keep)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        parameters = super().get_params(deep=False)
        for name, member in self._named().items() if deep else ():
            inner = member.get_params() if hasattr(member, "fit") else {}
            parameters |= {name: member} | {f"{name}__{key}": each for key, each in inner.items()}
        return parameters

    def set_params(self, **params: Any) -> Self:
        self.estimators = params.pop("estimators", self.estimators)
        if params.keys() & self._named().keys():
            self.estimators = [(name, params.pop(name, old)) for name, old in self.estimators]
        return super().set_params(**params)

    def __sklearn_clone__(self) -> Self:
        parameters = self.get_params(deep=False)
        kept = {"estimators": parameters.pop("estimators")} if self._is_prefit() else {}
        return type(self)(**{k: clone(v, safe=False) for k, v in parameters.items()}, **kept)

    def _solve(self, held_out: HeldOut, found: weighing.MemberErrors) -> Job[Solution]:
        raise NotImplementedError

    def _select_one(self, held_out: HeldOut) -> Job[Floats]:
        raise NotImplementedError

    def _needs_errors(self) -> bool:
        return True

    def _weighs_classes(self) -> bool:
        return getattr(self, "class_weight", None) is not None

    def _unused_parameters(self) -> list[str]:
        """Those that this method has no use for."""
        return [] if self.method == "lp" else ["loss", "tol"]

    def _named(self) -> dict[str, Any]:
        """Empty if `estimators` is malformed, which only `fit` may complain of."""
        pairs = self.estimators if isinstance(self.estimators, list | tuple) else ()
        are_pairs = (isinstance(p, list | tuple) and len(p) == 2 for p in pairs)
        return dict(pairs) if all(are_pairs) and all(isinstance(p[0], str) for p in pairs) else {}

    def _is_prefit(self) -> bool:
        return isinstance(self.cv, str) and self.cv == members.PREFIT

    def _members(self) -> list[Any]:
        if self._is_prefit():
            return [members.as_fitted(*pair) for pair in self._named().items()]
        return [as_learner(member) for member in self._named().values()]

    def _check_parameters(self) -> None:
        names = list(self._named())
        if not names:
            raise ValueError("estimators must be a list of pairs: a name, and a model.")
        reserved = self.get_params(deep=False)
        if len(names) < len(self.estimators) or any("__" in n or n in reserved for n in names):
            raise ValueError(
                "The members' names must differ from each other and from the parameters, and "
                f"hold no '__'. They are {listing(name for name, _ in self.estimators)}."
            )
        for name, member in zip(names, self._members(), strict=True):
            if member._task != self._task or not hasattr(member, "_predict"):
                raise ValueError(f"Every member must do {self._task}, and {name!r} does not.")
            if not self._is_prefit():
                member._check_parameters()
        check_choice("method", self.method, METHODS)
        check_choice("loss", self.loss, self._losses)
        check_number("tol", self.tol, at_least=1e-8, below=1)
        if isinstance(self.cv, str):
            check_choice("A text as cv", self.cv, [members.PREFIT])
        else:
            as_folds(self.cv)
        if (self.method == "manual") != (self.weights is not None):
            raise ValueError("method='manual' and weights go together. Give both, or neither.")
        if self.weights is not None:
            self._manual_weights()

    def _check_state(self) -> None:
        n_members = len(self._named())
        require(
            isinstance(self.estimators_, list) and len(self.estimators_) == n_members, "members"
        )
        require_array("weights_", self.weights_, np.floating, [n_members])
        require((self.weights_ >= 0).all() and np.isclose(self.weights_.sum(), 1), "weights_")
        require_array("errors_", self.errors_, np.floating, [n_members])
        for member in self.estimators_:
            members.check_fits(member, self.schema_)

    def _manual_weights(self) -> Floats:
        names, given = list(self._named()), self.weights
        if isinstance(given, Mapping | pd.Series):
            for name in dict(given):
                check_choice("A name in weights", name, names)
            given = [given.get(name, 0) for name in names]
        if np.ndim(given) != 1 or len(given) != len(names):
            raise ValueError(f"weights must hold one number for each of the {len(names)} members.")
        for weight in given:
            check_number("Each of weights", weight, at_least=0)
        if not any(given):
            raise ValueError("weights are all zero. Give at least one member some weight.")
        return np.array(given, dtype=np.float64) / sum(given)

    def _sides(self) -> dict[str, Any]:
        return {} if self._is_prefit() else super()._sides() | as_folds(self.cv)._sides()

    def _open_table(self, data: Any, target: Any, sample_weight: Any, **options: Any) -> Table:
        if self._is_prefit():
            options["schema"] = self._members_schema()
        return super()._open_table(data, target, sample_weight, **options)

    def _members_schema(self) -> Schema:
        schemas = dict(zip(self._named(), (each.schema_ for each in self._members()), strict=True))
        for name, schema in schemas.items():
            if len(schema.target_names) != 1:
                raise ValueError(
                    f"Integration takes models of one target, and {name!r} is not one."
                )
        return members.united(schemas)

    def _learn(self, rows: Rows) -> Job[None]:
        setting = f"loss={self.loss!r}" if self.method == "lp" else f"method={self.method!r}"
        warn_if_set(self, self._unused_parameters(), f"with {setting}")
        seed = self._seed()
        tests: list[Weighting] = [rows.weighting]
        seen: list[bool] = []
        if self._is_prefit():
            self.estimators_ = self._members()
            judged = [self.estimators_]
            seen = yield from self._find_trained_members(rows)
        else:
            needed = self._needs_errors()
            folds = (yield from as_folds(self.cv)._plan(rows, seed)) if needed else []
            weightings = [rows.weighting, *(fold.train for fold in folds)]
            fitted = yield from members.fit_each(self._members(), rows, weightings, seed)
            self.estimators_, *judged = fitted
            tests = [fold.test for fold in folds]
        if not tests:
            self.weights_ = self._manual_weights()
            self.errors_ = np.full(len(self.weights_), np.nan)
            return
        with workspace() as space:
            for models in judged:
                space.append(models)
            draws = derive_seed(seed, "integration")
            yield from self._weigh(FromModels(space, tuple(tests), rows.schema, draws))
        if any(seen):
            self.errors_ = np.where(seen, np.nan, self.errors_)

    def _find_trained_members(self, rows: Rows) -> Job[list[bool]]:
        """Which were trained on these rows. Only weights that are given can do with those."""
        seen = yield from together(rows.trained(member.schema_) for member in self.estimators_)
        if any(seen) and self.method != "manual":
            names = [name for name, is_seen in zip(self._named(), seen, strict=True) if is_seen]
            raise ValueError(
                f"This is the training table of {listing(names)}, so the member that overfits most "
                "would win. Give rows that the members have not seen, or unfitted members and cv=5."
            )
        return seen

    def _weigh(self, held_out: HeldOut) -> Job[None]:
        found = yield from weighing.member_errors(held_out)
        yield from self._calibrate(held_out, found.n_rows)
        self.errors_ = found.errors
        if self.method == "manual":
            self.weights_ = self._manual_weights()
        elif self.method == "lp":
            self.weights_, self.objective_, self.gap_ = yield from self._solve(held_out, found)
        else:
            self.weights_ = yield from self._select_one(held_out)

    def _calibrate(self, held_out: HeldOut, n_rows: int) -> Job[None]:
        yield from ()

    def _ask(self, block: Block, member: int, rows: Integers | slice) -> np.ndarray:
        some = block if isinstance(rows, slice) else block.take(rows)
        return members.answer(self.estimators_[member], self.schema_, some)

    def _result_frame(self, block: Block) -> pd.DataFrame:
        columns = self._result_columns(block)
        for member, name in enumerate(self._named() if self._shows_members else ()):
            answers: Any = self._ask(block, member, slice(None))
            if self.schema_.n_classes:
                answers = pd.array(self.schema_.classes).take(answers, allow_fill=True)
            columns |= {f"predicted_{name}": answers, f"weight_{name}": self.weights_[member]}
        return pd.DataFrame(columns)

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"Members": self.members_}

    def _describe(self) -> list[str]:
        lines = [f"Method: {self.method}" + (f", for {self.loss}" if self.method == "lp" else "")]
        how = " (weighted by class)" if self._weighs_classes() else ""
        for name, weight, error in zip(self._named(), self.weights_, self.errors_, strict=True):
            judged = "" if np.isnan(error) else f", held-out error {error:.4g}{how}"
            lines.append(f"  {name}: weight {weight:.4f}{judged}")
        return lines
