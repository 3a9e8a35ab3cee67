"""What bagging and boosting share: members of one kind, added round by round."""

import copy
import hashlib
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from dclassify.base import Predictor, check_choice, check_integer
from dclassify.base.foreign import as_learner
from dclassify.base.state import require
from dclassify.data.schema import Schema, listing
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.engine import Job
from dclassify.store.checkpoint import Checkpoint, Checkpointed, open_checkpoint

# A job may be resumed or continued with other values of these.
_FREE_PARAMETERS = ("n_estimators", "warm_start", "oob_score")
MAX_MEMBERS = 100_000


class Ensemble(Checkpointed, Predictor):
    estimator: Any
    n_estimators: int
    warm_start: bool
    random_state: Any

    estimators_: list[Any]
    history_: pd.DataFrame
    seed_: int

    @property
    def feature_importances_(self) -> Floats:
        """The mean of the members' importances, by their weights, if they have any."""
        check_is_fitted(self)
        each = [member.feature_importances_ for member in self.estimators_]
        mean = np.average(each, axis=0, weights=getattr(self, "estimator_weights_", None))
        return mean / (mean.sum() or 1.0)

    def plot_history(self, measure: str | None = None, ax: Any = None) -> Any:
        """Plot a column of `history_`, or each class's "precision", "recall" or "decision_rate"."""
        from dclassify.report import plot_history

        check_is_fitted(self)
        return plot_history(self.history_, measure or self.history_.columns[0], ax)

    def plot_importances(self, top: int = 20, ax: Any = None) -> Any:
        """Plot the `top` largest of `feature_importances_`."""
        from dclassify.report import plot_importances

        return plot_importances(self.feature_importances_, self.schema_.inputs, top, ax)

    def set_params(self, **params: Any) -> Self:
        for_member = any(name.startswith("estimator__") for name in params)
        if for_member and params.get("estimator", self.estimator) is None:
            params = {**params, "estimator": self._default_member()}
        return super().set_params(**params)

    def _default_member(self) -> Predictor:
        raise NotImplementedError

    def _member(self) -> Predictor:
        """The unfitted learner that every member is a copy of."""
        if self.estimator is None and self._continues():  # the default may have changed since
            return self.estimators_[-1]._seeded(None)
        if self.estimator is None:
            return self._default_member()
        member = as_learner(self.estimator)
        if member._task != self._task:
            raise ValueError(
                f"{type(self).__name__} needs members that do {self._task}, "
                f"which {type(self.estimator).__name__} does not."
            )
        return clone(member)

    def _check_parameters(self) -> None:
        check_integer("n_estimators", self.n_estimators, at_least=1, at_most=MAX_MEMBERS)
        check_choice("warm_start", self.warm_start, [False, True])
        member = self._member()
        member._check_parameters()
        if not self._continues():
            return
        if self.n_estimators < len(self.estimators_):
            raise ValueError(
                f"n_estimators is {self.n_estimators}, but the model has {len(self.estimators_)} "
                "members already, and warm_start only adds to them."
            )
        if type(member) is not type(self.estimators_[0]):
            raise ValueError(
                f"The members are of the kind {type(self.estimators_[0]).__name__}. Continued "
                f"training may change their parameters, but cannot add a {type(member).__name__}."
            )

    def _check_state(self) -> None:
        super()._check_state()
        require(len(self.estimators_) == len(self.history_) > 0, "history_")
        for member in self.estimators_:
            is_alike = member.schema_.columns == self.schema_.columns
            require(is_alike and member.schema_.n_outputs == self.schema_.n_outputs, "a member")

    def _continues(self) -> bool:
        return self.warm_start and hasattr(self, "estimators_")

    def _train(self, rows: Rows) -> Job[Self]:
        if self._continues() and (new := rows.schema.classes[self.schema_.n_classes :].tolist()):
            raise ValueError(
                f"The table has new classes ({listing(new)}), which the present members cannot "
                "vote for. Train a new model instead of continuing this one."
            )
        return super()._train(rows)

    def _adopt(self, schema: Schema) -> None:
        super()._adopt(schema)
        for member in getattr(self, "estimators_", ()):
            member._adopt(schema)

    def _open_checkpoint(self, rows: Rows) -> Job[Checkpoint]:
        """This also settles `seed_`, which an unseeded job takes over from its earlier part."""
        inherits = self._continues() and not isinstance(self.random_state, Integral)
        seed = self.seed_ if inherits else self._seed()
        member = self._member()
        checkpoint = yield from open_checkpoint(
            self, rows, seed, _FREE_PARAMETERS, estimator=member
        )
        self.seed_ = seed if inherits else checkpoint.seed
        return checkpoint

    def _piece_name(self, index: int) -> str:
        """A member's name in the checkpoint. It tells apart the models that were continued."""
        if not self._continues():
            return f"member-{index}"
        past = hashlib.sha256(f"{self.seed_}".encode() + self.history_.to_numpy().tobytes())
        return f"member-{index}-after-{past.hexdigest()[:12]}"

    def _prefix(self, n_estimators: int) -> Self:
        """The model that training would have given with this smaller `n_estimators`."""
        smaller = copy.copy(self)
        smaller.n_estimators = n_estimators
        smaller.estimators_ = self.estimators_[:n_estimators]
        smaller.history_ = self.history_.iloc[:n_estimators]
        return smaller

    def _describe(self) -> list[str]:
        kind = type(self.estimators_[0]).__name__
        lines = [f"Members: {len(self.estimators_):,} of the kind {kind}"]
        if hasattr(self, "feature_importances_"):
            ranked = sorted(zip(-self.feature_importances_, self.schema_.inputs, strict=True))
            shares = ", ".join(f"{name} {-share:.1%}" for share, name in ranked[:10] if share)
            lines.append(f"Importance: {shares or 'none'}")
        return lines
