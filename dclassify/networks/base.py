"""What both kinds of network share: parameters, targets, the choice of solver, the output layer."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from dclassify.base import (
    Classifier,
    Prediction,
    Predictor,
    Regressor,
    check_choice,
    check_integer,
    check_number,
)
from dclassify.base.regressor import find_target_moments
from dclassify.data.block import Block
from dclassify.data.encoding import SCALES, Encoder, encoder_from, find_moments
from dclassify.data.inputs import slices
from dclassify.data.table import Rows, Totals
from dclassify.data.types import Floats
from dclassify.engine import Job, together, warn
from dclassify.networks import backprop
from dclassify.networks.full_batch import lbfgs, rprop
from dclassify.networks.history import History
from dclassify.networks.mini_batch import Adam
from dclassify.networks.objective import Objective, Source

Layer = Callable[[np.ndarray], Floats]  # from encoded rows to the values of its units

MAX_PARAMETERS = 20_000_000

_OUTPUTS = {"linear": backprop.LINEAR, "sigmoid": backprop.SIGMOID, "softmax": backprop.SOFTMAX}
_FULL_BATCH_ITERATIONS = 500
_TILE_CELLS = 2**16
_SIGMOID_MARGIN = 0.1  # a sigmoid never reaches 0 or 1, so targets keep this far from both
_CLIP_SOFTNESS = 0.02


class Network(Predictor):
    """A subclass writes `_learn` and `_hidden_layer`, and joins one of the task classes below."""

    _solvers: ClassVar[tuple[str, ...]] = ("adam", "rprop", "lbfgs")
    _outputs: ClassVar[tuple[str, ...]] = tuple(_OUTPUTS)

    output: str
    loss: str
    solver: str
    max_iter: int | str
    learning_rate: float | str
    batch_size: int | str
    tol: float
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    scale: str | None

    encoder_: Encoder
    output_weights_: Floats
    output_biases_: Floats
    history_: pd.DataFrame

    @property
    def n_iter_(self) -> int:
        return len(self.history_)

    def _check_parameters(self) -> None:
        check_choice("output", self.output, self._outputs)
        check_choice("loss", self.loss, ["auto", "squared_error", "cross_entropy"])
        if self.output == "linear" and self.loss == "cross_entropy":
            raise ValueError(
                "loss='cross_entropy' needs outputs between 0 and 1, and output is 'linear'. "
                "Change the output, or use loss='squared_error'."
            )
        check_choice("solver", self.solver, self._solvers)
        check_integer("max_iter", self.max_iter, at_least=1, also=["auto"])
        check_number("learning_rate", self.learning_rate, above=0, also=["auto"])
        check_integer("batch_size", self.batch_size, at_least=1, also=["auto"])
        check_number("tol", self.tol, at_least=0, below=1)
        check_choice("early_stopping", self.early_stopping, [False, True])
        check_number("validation_fraction", self.validation_fraction, above=0, below=1)
        check_integer("n_iter_no_change", self.n_iter_no_change, at_least=1)
        check_choice("scale", self.scale, SCALES)

    def _hidden_layer(self) -> Layer:
        raise NotImplementedError

    def _target_scale(self, rows: Rows) -> Job[tuple[Floats, Floats]]:
        """The shift and the spread that bring targets into the outputs' range."""
        raise NotImplementedError

    @property
    def _cross_entropy(self) -> bool:
        by_default = self.output != "linear" and self._task == "classification"
        return self.loss == "cross_entropy" or (self.loss == "auto" and by_default)

    def _sources(self, rows: Rows, hold_out: bool, seed: int) -> Job[tuple[Source, Source | None]]:
        """The training rows and any validation rows, in one round. Sets the scaling."""
        parts = [rows, *rows.hold_out(self.validation_fraction, seed)] if hold_out else [rows]
        jobs: list[Job[Any]] = [find_moments(rows), self._target_scale(rows)]
        moments, scale, *totals = yield from together(jobs + [part.totals() for part in parts])
        self.encoder_ = encoder_from(moments, rows.schema, self.scale, centre=True)
        self._remember(totals[0], *scale)
        variances = np.where(rows.schema.is_category, 1, moments.variance * self.encoder_.factor**2)
        spread = float(np.sqrt(variances.sum()))
        whole, *split = (
            Source(part.weighting, total.n_rows, total.weight, self.encoder_, spread, *scale)
            for part, total in zip(parts, totals, strict=True)
        )
        if split and all(source.n_rows for source in split):
            return split[0], split[1]
        if split:
            warn("There are too few rows to hold any out, so early stopping is off.")
        return whole, None

    def _remember(self, totals: Totals, shift: Floats, spread: Floats) -> None:
        """Keep what prediction needs to know of the target."""
        raise NotImplementedError

    def _architecture(
        self, n_hidden: int, gaussians: np.ndarray | None = None
    ) -> backprop.Architecture:
        n_inputs, n_outputs = self.encoder_.width, self.schema_.n_outputs
        if n_hidden * (n_inputs + n_outputs) > MAX_PARAMETERS:
            raise ValueError(
                f"{n_hidden:,} hidden units on {n_inputs:,} inputs and {n_outputs:,} outputs have "
                f"more than {MAX_PARAMETERS:,} weights. Use fewer units or columns."
            )
        return backprop.Architecture(
            n_inputs,
            int(n_hidden),
            n_outputs,
            _OUTPUTS[self.output],
            self._cross_entropy,
            self._task == "classification",
            np.ascontiguousarray(np.empty((0, 0)) if gaussians is None else gaussians, np.float32),
        )

    def _minimise(self, objective: Objective, start: Floats, rate: float, seed: int) -> Job[Floats]:
        """Run the solver from `start`. `rate` is the learning rate that "auto" stands for."""
        history = History(start, self.n_iter_no_change, self.tol)
        max_iter = _given(self.max_iter)
        if self.solver in ("rprop", "lbfgs"):
            solve = rprop if self.solver == "rprop" else lbfgs
            max_iter = max_iter or _FULL_BATCH_ITERATIONS
            history = yield from solve(objective, history, max_iter)
            if history.stop_reason == "max_iter":
                warn(
                    f"Solver {self.solver!r} was still improving after {max_iter} iterations. "
                    "Raise max_iter or tol.",
                    ConvergenceWarning,
                )
        else:
            rate = _given(self.learning_rate) or rate
            adam = Adam(objective, rate, max_iter, _given(self.batch_size), seed)
            history = yield from adam.minimise(history)
        self.history_, self.stop_reason_ = history.frame(), history.stop_reason
        return history.parameters

    def _sums(self, block: Block) -> Floats:
        """What the output units receive, rows by outputs."""
        size = max(64, _TILE_CELLS // max(self.output_weights_.shape[1], self.encoder_.width))
        hidden, sums = self._hidden_layer(), []
        for tile in slices(len(block), size):
            # A value far outside the training range can overflow float32.
            inputs = np.nan_to_num(self.encoder_.transform(block.values[tile]), copy=False)
            sums.append(hidden(inputs) @ self.output_weights_.T)
        return np.concatenate(sums) + self.output_biases_

    def _describe(self) -> list[str]:
        n_outputs, n_hidden = self.output_weights_.shape
        loss = "cross-entropy" if self._cross_entropy else "squared error"
        return [
            f"Units: {self.encoder_.width} in, {n_hidden} hidden, {n_outputs} out ({self.output})",
            f"Loss: {self.history_['loss'].iloc[-1]:.4g} ({loss} and weight decay)",
            f"Iterations: {self.n_iter_} (ended by: {self.stop_reason_})",
        ]


class NetworkClassifier(Network, Classifier):
    """One output per class."""

    def _target_scale(self, rows: Rows) -> Job[tuple[Floats, Floats]]:
        yield from ()
        return np.zeros(1), np.ones(1)

    def _remember(self, totals: Totals, shift: Floats, spread: Floats) -> None:
        self.seen_classes_ = totals.class_rows > 0

    def _predict(self, block: Block) -> Prediction:
        sums = self._sums(block)
        if self.output == "sigmoid":
            sums = log_expit(sums)
        elif self.output == "linear":
            # Clipping at zero, but softly: the order stays, and no class becomes impossible.
            sums = np.log(np.logaddexp(0, sums / _CLIP_SOFTNESS) + np.finfo(np.float64).tiny)
        return Prediction.from_scores(softmax(np.where(self.seen_classes_, sums, -np.inf), axis=1))


class NetworkRegressor(Network, Regressor):
    """One output per target."""

    _outputs = ("linear", "sigmoid")

    def _target_scale(self, rows: Rows) -> Job[tuple[Floats, Floats]]:
        moments = yield from find_target_moments(rows)
        if self.output == "linear":
            return moments.mean, np.sqrt(moments.variance)
        spread = (moments.high - moments.low) / (1 - 2 * _SIGMOID_MARGIN)
        return moments.low - _SIGMOID_MARGIN * spread, spread

    def _remember(self, totals: Totals, shift: Floats, spread: Floats) -> None:
        self.target_shift_, self.target_spread_ = shift, spread

    def _predict(self, block: Block) -> Floats:
        sums = self._sums(block)
        values = expit(sums) if self.output == "sigmoid" else sums
        values = values * self.target_spread_ + self.target_shift_
        return values if values.shape[1] > 1 else values[:, 0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _given(parameter: Any) -> Any:
    return None if isinstance(parameter, str) else parameter
