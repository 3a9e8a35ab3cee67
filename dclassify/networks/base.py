"""What both kinds of network share: parameters, targets, the choice of solver, the output layer."""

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
    warn_if_set,
)
from dclassify.base.state import require, require_array, require_encoder
from dclassify.data.block import Block
from dclassify.data.encoding import SCALES, Encoder, find_encoding
from dclassify.data.inputs import slices
from dclassify.data.table import Rows, Totals
from dclassify.data.types import Floats
from dclassify.engine import Job, together, warn, workspace
from dclassify.networks import backprop
from dclassify.networks.calibration import Calibration
from dclassify.networks.closed_form import Layer
from dclassify.networks.full_batch import Lbfgs, Rprop
from dclassify.networks.history import History
from dclassify.networks.mini_batch import Adam
from dclassify.networks.objective import Objective, Source, TargetScale
from dclassify.networks.solving import solve
from dclassify.networks.targets import find_clipped_moments, find_target_bounds
from dclassify.store import Checkpointed
from dclassify.store.checkpoint import Checkpoint
from dclassify.svm.metric import Coordinates, Metric
from dclassify.svm.metric_learning import learn_metric

MAX_PARAMETERS = 20_000_000
MAX_EPOCHS = 1_000_000
ADAM_PARAMETERS = ("learning_rate", "batch_size")
EARLY_STOPPING_PARAMETERS = ("validation_fraction", "n_iter_no_change")

_OUTPUTS = {"linear": backprop.LINEAR, "sigmoid": backprop.SIGMOID, "softmax": backprop.SOFTMAX}
_FULL_BATCH = {"rprop": Rprop, "lbfgs": Lbfgs}
_FULL_BATCH_ITERATIONS = 500
_TILE_CELLS = 2**16
_SIGMOID_MARGIN = 0.1  # a sigmoid never reaches 0 or 1, so targets keep this far from both


class Network(Checkpointed, Predictor):
    """A subclass writes `_learn` and `_hidden_layer`, and joins one of the task classes below."""

    _solvers: ClassVar[tuple[str, ...]] = ("adam", "rprop", "lbfgs")
    _outputs: ClassVar[tuple[str, ...]] = tuple(_OUTPUTS)
    _scales: ClassVar[tuple[str | None, ...]] = SCALES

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
    metric_: Metric | None
    output_weights_: Floats
    output_biases_: Floats
    history_: pd.DataFrame

    @property
    def n_iter_(self) -> int:
        """The number of epochs or iterations that ran."""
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
        most = None if self.solver in _FULL_BATCH else MAX_EPOCHS  # Adam runs all its epochs
        check_integer("max_iter", self.max_iter, at_least=1, at_most=most, also=["auto"])
        check_number("learning_rate", self.learning_rate, above=0, also=["auto"])
        check_integer("batch_size", self.batch_size, at_least=1, also=["auto"])
        check_number("tol", self.tol, at_least=0, below=1)
        check_choice("early_stopping", self.early_stopping, [False, True])
        check_number("validation_fraction", self.validation_fraction, above=0, below=1)
        check_integer("n_iter_no_change", self.n_iter_no_change, at_least=1)
        check_choice("scale", self.scale, self._scales)

    def _upgrade_state(self) -> None:
        self.metric_ = None

    def _check_state(self) -> None:
        n_outputs = self.schema_.n_outputs
        require_encoder(self.encoder_, self.schema_)
        if self.metric_ is not None:
            self.metric_.check(self.encoder_.width)
        require_array("the output weights", self.output_weights_, float, [n_outputs, None])
        require_array("the output biases", self.output_biases_, float, [n_outputs])
        require(len(self.history_) and "loss" in self.history_, "the history")

    def _hidden_layer(self) -> Layer:
        raise NotImplementedError

    def _target_scale(self, rows: Rows) -> Job[TargetScale]:
        """What brings targets into the outputs' range."""
        raise NotImplementedError

    @property
    def _coordinates(self) -> Coordinates:
        return Coordinates(self.encoder_, self.metric_)

    @property
    def _cross_entropy(self) -> bool:
        by_default = self.output != "linear" and self._task == "classification"
        return self.loss == "cross_entropy" or (self.loss == "auto" and by_default)

    def _sources(self, rows: Rows, hold_out: bool, seed: int) -> Job[tuple[Source, Source | None]]:
        """The training rows and any validation rows. Sets the scaling."""
        parts = [rows, *rows.hold_out(self.validation_fraction, seed)] if hold_out else [rows]
        encoding = find_encoding(rows, "robust" if self.scale == "learned" else self.scale)
        jobs: list[Job[Any]] = [encoding, self._target_scale(rows)]
        (self.encoder_, moments), scale, *totals = yield from together(
            jobs + [part.totals() for part in parts]
        )
        self._remember(totals[0], scale)
        self.metric_ = None
        if self.scale == "learned":
            self.metric_, _ = yield from learn_metric(rows, self.encoder_)
        variances = np.where(rows.schema.is_category, 1, moments.variance * self.encoder_.factor**2)
        spread = float(np.sqrt(variances.sum() + len(self.encoder_.gaps) / 4))  # those are 0 or 1
        whole, *split = (
            Source(part.weighting, total, self._coordinates, spread, scale)
            for part, total in zip(parts, totals, strict=True)
        )
        if split and all(source.n_rows for source in split):
            return split[0], split[1]
        if split:
            warn("There are too few rows to hold any out, so early stopping is off.")
        return whole, None

    def _remember(self, totals: Totals, scale: TargetScale) -> None:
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

    def _minimise(
        self, objective: Objective, start: Floats, rate: float, checkpoint: Checkpoint
    ) -> Job[Floats]:
        """Run the solver from `start`. `rate` is the learning rate that "auto" stands for."""
        history = History(start, self.n_iter_no_change, self.tol)
        max_iter = _given(self.max_iter)
        if not self.early_stopping:
            unused = EARLY_STOPPING_PARAMETERS + ("tol",) * (self.solver not in _FULL_BATCH)
            warn_if_set(self, unused, "without early_stopping")
        if self.solver in _FULL_BATCH:
            warn_if_set(self, ADAM_PARAMETERS, f"with solver={self.solver!r}")
            max_iter = max_iter or _FULL_BATCH_ITERATIONS
            solver: Any = _FULL_BATCH[self.solver](objective, max_iter)
            history = yield from solve(solver, history, checkpoint)
            if history.stop_reason == "max_iter":
                warn(
                    f"Solver {self.solver!r} was still improving after {max_iter} iterations. "
                    "Raise max_iter or tol.",
                    ConvergenceWarning,
                )
        else:
            options = (_given(self.learning_rate) or rate, max_iter, _given(self.batch_size))
            with workspace() as scope:
                adam = Adam(objective, *options, checkpoint.seed, scope, bool(checkpoint.folder))
                history = yield from solve(adam, history, checkpoint)
        self.history_, self.stop_reason_ = history.frame(), history.stop_reason
        return history.parameters

    def _sums(self, block: Block) -> Floats:
        """What the output units receive, rows by outputs."""
        size = max(64, _TILE_CELLS // max(self.output_weights_.shape[1], self.encoder_.width))
        hidden, sums = self._hidden_layer(), []
        for tile in slices(len(block), size):
            # A value far outside the training range can overflow float32.
            inputs = np.nan_to_num(self._coordinates.transform(block.values[tile]), copy=False)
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

    def _target_scale(self, rows: Rows) -> Job[TargetScale]:
        yield from ()
        return TargetScale()

    def _remember(self, totals: Totals, scale: TargetScale) -> None:
        self.seen_classes_, self.calibration_ = totals.class_rows > 0, Calibration()

    def _upgrade_state(self) -> None:
        super()._upgrade_state()
        self.calibration_ = Calibration()

    def _check_state(self) -> None:
        super()._check_state()
        require_array("the classes seen", self.seen_classes_, bool, [self.schema_.n_classes])
        require(self.seen_classes_.any() and min(self.calibration_) > 0, "the calibration")

    def _predict(self, block: Block) -> Prediction:
        sums = self._sums(block)
        if self.output == "sigmoid":
            sums = log_expit(sums)
        elif self.output == "linear":
            sums = self.calibration_.logits(sums)
        return Prediction.from_scores(softmax(np.where(self.seen_classes_, sums, -np.inf), axis=1))


class NetworkRegressor(Network, Regressor):
    """One output per target."""

    _outputs = ("linear", "sigmoid")

    def _target_scale(self, rows: Rows) -> Job[TargetScale]:
        bounds = self._no_bounds()
        if self.scale in ("robust", "learned"):
            bounds = yield from find_target_bounds(rows)
        moments = yield from find_clipped_moments(rows, bounds)
        if not np.isfinite(moments.variance).all():
            raise ValueError("The target is so large that its squares overflow. Rescale it.")
        if self.output == "linear":
            return TargetScale(moments.mean, np.sqrt(moments.variance), bounds)
        spread = (moments.high - moments.low) / (1 - 2 * _SIGMOID_MARGIN)
        return TargetScale(moments.low - _SIGMOID_MARGIN * spread, spread, bounds)

    def _no_bounds(self) -> Floats:
        return np.tile([[-np.inf], [np.inf]], self.schema_.n_outputs)

    def _remember(self, totals: Totals, scale: TargetScale) -> None:
        self.target_shift_, self.target_spread_, self.target_bounds_ = scale

    def _upgrade_state(self) -> None:
        super()._upgrade_state()
        self.target_bounds_ = self._no_bounds()

    def _check_state(self) -> None:
        super()._check_state()
        n_targets = self.schema_.n_outputs
        for scaling in (self.target_shift_, self.target_spread_):
            require_array("the scale of the targets", scaling, float, [n_targets])
        require_array("the bounds of the targets", self.target_bounds_, float, [2, n_targets])

    def _describe(self) -> list[str]:
        bounds = zip(self.schema_.target_names, *self.target_bounds_, strict=True)
        return super()._describe() + [
            f"Wild values of {name} were clipped to [{low:.6g}, {high:.6g}]"
            for name, low, high in bounds
            if np.isfinite([low, high]).any()
        ]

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
