"""The radial basis function network (Moody and Darken, 1989): Gaussian units, then outputs.

One pass clusters the rows and so fixes the hidden layer; see `clustering`. The output layer comes
from one more pass if it is linear (`closed_form`), or else from the neural network's solvers.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dclassify.base import check_integer, check_number, warn_if_set
from dclassify.base.state import require, require_array
from dclassify.data.table import Rows
from dclassify.data.types import Floats
from dclassify.engine import Job, on_lead, together, warn
from dclassify.networks.backprop import Architecture
from dclassify.networks.base import (
    ADAM_PARAMETERS,
    EARLY_STOPPING_PARAMETERS,
    Network,
    NetworkClassifier,
    NetworkRegressor,
)
from dclassify.networks.calibration import Calibration, calibrate
from dclassify.networks.closed_form import Layer, least_squares
from dclassify.networks.gaussians import Units, exponent_factors, gaussian_values, place_units
from dclassify.networks.history import History
from dclassify.networks.objective import Objective, Source
from dclassify.store.checkpoint import Checkpoint, open_checkpoint

MAX_UNITS = 10_000

_LEARNING_RATE = 0.3
_ITERATIVE_DECAY = 0.001
_JUDGING_ROWS = 20_000
_LEAST_GAIN = 0.01  # of the estimated error, for a learned metric to be kept


class _RBFNetwork(Network):
    _solvers = ("auto", "closed_form", *Network._solvers)
    _scales = ("learned", *Network._scales)

    radius: float | str
    max_units: int
    width: float
    weight_decay: float | str

    calibration_: Any  # of a classifier

    def _check_parameters(self) -> None:
        check_number("radius", self.radius, above=0, also=["auto"])
        check_integer("max_units", self.max_units, at_least=1, at_most=MAX_UNITS)
        check_number("width", self.width, at_least=0.001, at_most=1000)
        check_number("weight_decay", self.weight_decay, at_least=0, also=["auto"])
        super()._check_parameters()
        if self.solver == "closed_form" and self.output != "linear":
            raise ValueError("solver='closed_form' needs output='linear'. Use solver='auto'.")

    def _check_state(self) -> None:
        super()._check_state()
        shape = [self.output_weights_.shape[1], self.encoder_.width]
        require_array("the centres", self.centres_, float, shape)
        require_array("the variances", self.variances_, float, shape[:1])
        require((self.variances_ > 0).all(), "a variance")

    def _learn(self, rows: Rows) -> Job[None]:
        checkpoint = yield from open_checkpoint(self, rows, self._seed(), free=())
        seed = checkpoint.seed
        direct = self.output == "linear" and self.solver in ("auto", "closed_form")
        hold_out = self.early_stopping and not direct
        training, validation = yield from self._sources(rows, hold_out, seed)
        if self.metric_ is not None and not (yield from self._metric_helps(rows, training, seed)):
            self.metric_ = None
            training = replace(training, coordinates=self._coordinates)
            validation = validation and replace(validation, coordinates=self._coordinates)
        yield from self._place_units(training, checkpoint)
        factors = exponent_factors(self.centres_, self.variances_)
        net = self._architecture(len(factors), factors)
        decay = None if isinstance(self.weight_decay, str) else self.weight_decay
        if direct:
            unused = ["max_iter", *ADAM_PARAMETERS, "tol", "early_stopping"]
            warn_if_set(
                self, [*unused, *EARLY_STOPPING_PARAMETERS], "on the closed form; set solver='adam'"
            )
            calibrates = net.classifies and rows.schema.revision > 1
            start = partial(_closed_form, net, factors, training, decay, calibrates)
            layer, loss, self.weight_decay_, calibration = yield from on_lead(start)
            if calibration is not None:
                self.calibration_ = calibration
            history = History(layer, self.n_iter_no_change, self.tol, records=[(loss, np.nan)])
            self.history_, self.stop_reason_ = history.frame(), "converged"
        else:
            self.weight_decay_ = _ITERATIVE_DECAY if decay is None else decay
            objective = Objective(net, training, validation, self.weight_decay_)
            zeros = np.zeros(net.n_outputs * (net.n_hidden + 1))
            parameters = yield from self._minimise(objective, zeros, _LEARNING_RATE, checkpoint)
            layer = parameters.reshape(net.n_outputs, -1)
        self.output_weights_, self.output_biases_ = layer[:, :-1].copy(), layer[:, -1].copy()

    def _metric_helps(self, rows: Rows, source: Source, seed: int) -> Job[bool]:
        """The metric was judged by a kernel machine, and what helps that may not help a network."""
        if source.n_rows > _JUDGING_ROWS:
            _, sample = rows.hold_out(_JUDGING_ROWS / source.n_rows, seed)
            totals = yield from sample.totals()
            source = replace(source, weighting=sample.weighting, totals=totals)
        plain = replace(source, coordinates=source.coordinates._replace(metric=None))
        before, after = yield from together(map(self._estimated_error, [plain, source]))
        return after < (1 - _LEAST_GAIN) * before

    def _estimated_error(self, source: Source) -> Job[float]:
        units = yield from self._find_units(source)
        factors = exponent_factors(units.centres, units.variances * self.width**2)
        net, hidden = self._architecture(len(factors), factors), partial(gaussian_values, factors)
        return (yield from least_squares(net, hidden, source, None)).estimated_error

    def _find_units(self, source: Source) -> Job[Units]:
        radius = None if isinstance(self.radius, str) else float(self.radius)
        return place_units(source, self._task == "classification", radius, int(self.max_units))

    def _place_units(self, source: Source, checkpoint: Checkpoint) -> Job[None]:
        if "units" in checkpoint:
            units = Units(*checkpoint.load("units"))
        else:
            units = yield from self._find_units(source)
            checkpoint.save("units", tuple(units))
        self.centres_, self.variances_ = units.centres, units.variances * self.width**2
        self.radius_ = units.radius
        if not isinstance(self.radius, str) and units.radius > self.radius:
            warn(
                f"radius={self.radius:g} gives more than max_units={self.max_units} units, so it "
                "was raised (see radius_). Raise max_units to keep it."
            )

    def _hidden_layer(self) -> Layer:
        return partial(gaussian_values, exponent_factors(self.centres_, self.variances_))

    def _describe(self) -> list[str]:
        settings = f"Radius: {self.radius_:.4g}; weight decay: {self.weight_decay_:.4g}"
        kept = "none were clearly better" if self.metric_ is None else "in use"
        learned = [f"Learned scales: {kept}"] if self.scale == "learned" else []
        return [*super()._describe(), settings, *learned]


def _closed_form(
    net: Architecture, factors: Floats, source: Source, decay: float | None, calibrates: bool
) -> Job[tuple[Floats, float, float, Calibration | None]]:
    """The output layer, its loss and its weight decay, and its calibration if that is wanted."""
    hidden = partial(gaussian_values, factors)
    fit = yield from least_squares(net, hidden, source, decay)
    calibration = (yield from calibrate(fit, hidden, source)) if calibrates else None
    return fit.layer, fit.loss, fit.weight_decay, calibration


class RBFNetworkClassifier(_RBFNetwork, NetworkClassifier):
    """A classifier whose hidden units are Gaussians on clusters of each class's rows.

    Parameters
    ----------
    radius : float or "auto", default "auto"
        A row within this distance of a cluster's centre joins it, so a smaller radius gives more
        units. It is in scaled units. "auto" starts small, and grows until `max_units` is met.
    max_units : int, default 1000
        The most hidden units, though each class gets one. The radius grows if there would be more.
    width : float, default 1.0
        A factor on every unit's standard deviation.
    output : {"softmax", "sigmoid", "linear"}, default "linear"
        The activation of the output units, one per class.
    loss : {"auto", "cross_entropy", "squared_error"}, default "auto"
        "auto" is cross-entropy, unless the output is linear.
    weight_decay : float or "auto", default "auto"
        Half this times the sum of squared weights is added to the rows' summed loss. "auto" is
        chosen by generalised cross-validation in the closed form, and is otherwise 0.001.
    solver : {"auto", "closed_form", "adam", "rprop", "lbfgs"}, default "auto"
        "auto" is the closed form for linear outputs, and otherwise Adam. The closed form has no
        use for the parameters from `max_iter` to `n_iter_no_change`.
    max_iter : int or "auto", default "auto"
        Epochs for Adam: by default 100, and fewer past 120,000 rows. For the others, the most
        iterations: by default 500.
    learning_rate : float or "auto", default "auto"
        Adam's first step size, which falls to zero over the epochs.
    batch_size : int or "auto", default "auto"
        Rows per step of Adam: by default the square root of the number of rows, at most 256.
    tol : float, default 1e-4
        The relative fall of the loss, per iteration, that still counts as progress.
    early_stopping : bool, default False
        Hold rows out, stop when their loss no longer falls, and keep the best weights.
    validation_fraction : float, default 0.1
        The share of rows held out.
    n_iter_no_change : int, default 10
        How many iterations without progress on them end training.
    scale : {"robust", "learned", "standard", "minmax", None}, default "robust"
        How numeric columns are scaled. "robust" is "standard" without the outliers. "learned" then
        stretches the directions in which the target changes, if held-out rows agree.
    class_weight : dict, "balanced" or None, default None
        A factor on the weight of each class's rows.
    random_state : int or None, default None
        Seeds the order of the rows for Adam, and which are held out.
    checkpoint : path or None, default None
        A folder where training saves its progress. The same fit resumes from it.

    Attributes
    ----------
    centres_, variances_ : arrays of units by encoded inputs, and of units
    radius_, weight_decay_ : the values that were used
    metric_ : the learned map of the encoded inputs, in which the centres lie, or None
    output_weights_, output_biases_ : arrays of outputs by units, and of outputs
    history_ : DataFrame
        Per iteration, the loss and, with early stopping, the validation loss.
    stop_reason_ : {"converged", "early_stopping", "max_iter"}
    """

    model_name = "rbf"

    def __init__(
        self,
        radius: float | str = "auto",
        *,
        max_units: int = 1000,
        width: float = 1.0,
        output: str = "linear",
        loss: str = "auto",
        weight_decay: float | str = "auto",
        solver: str = "auto",
        max_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        tol: float = 1e-4,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        scale: str | None = "robust",
        class_weight: Any = None,
        random_state: Any = None,
        checkpoint: Any = None,
    ) -> None:
        self.radius = radius
        self.max_units = max_units
        self.width = width
        self.output = output
        self.loss = loss
        self.weight_decay = weight_decay
        self.solver = solver
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.tol = tol
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.scale = scale
        self.class_weight = class_weight
        self.random_state = random_state
        self.checkpoint = checkpoint


class RBFNetworkRegressor(_RBFNetwork, NetworkRegressor):
    """A regressor whose hidden units are Gaussians on clusters, for one or several targets.

    Parameters
    ----------
    radius : float or "auto", default "auto"
        A row within this distance of a cluster's centre joins it, so a smaller radius gives more
        units. It is in scaled units. "auto" starts small, and grows until `max_units` is met.
    max_units : int, default 1000
        The most hidden units. The radius grows if there would be more.
    width : float, default 1.0
        A factor on every unit's standard deviation.
    output : {"linear", "sigmoid"}, default "linear"
        A sigmoid keeps predictions near the range of the training targets.
    loss : {"auto", "squared_error", "cross_entropy"}, default "auto"
        "auto" is squared error. Cross-entropy needs the sigmoid output.
    weight_decay : float or "auto", default "auto"
        Half this times the sum of squared weights is added to the rows' summed loss. "auto" is
        chosen by generalised cross-validation in the closed form, and is otherwise 0.001.
    solver : {"auto", "closed_form", "adam", "rprop", "lbfgs"}, default "auto"
        "auto" is the closed form for linear outputs, and otherwise Adam. The closed form has no
        use for the parameters from `max_iter` to `n_iter_no_change`.
    max_iter : int or "auto", default "auto"
        Epochs for Adam: by default 100, and fewer past 120,000 rows. For the others, the most
        iterations: by default 500.
    learning_rate : float or "auto", default "auto"
        Adam's first step size, which falls to zero over the epochs.
    batch_size : int or "auto", default "auto"
        Rows per step of Adam: by default the square root of the number of rows, at most 256.
    tol : float, default 1e-4
        The relative fall of the loss, per iteration, that still counts as progress.
    early_stopping : bool, default False
        Hold rows out, stop when their loss no longer falls, and keep the best weights.
    validation_fraction : float, default 0.1
        The share of rows held out.
    n_iter_no_change : int, default 10
        How many iterations without progress on them end training.
    scale : {"robust", "learned", "standard", "minmax", None}, default "robust"
        How numeric columns are scaled. "robust" is "standard" without the outliers. "learned" then
        stretches the directions in which the target changes, if held-out rows agree.
    random_state : int or None, default None
        Seeds the order of the rows for Adam, and which are held out.
    checkpoint : path or None, default None
        A folder where training saves its progress. The same fit resumes from it.

    Attributes
    ----------
    centres_, variances_ : arrays of units by encoded inputs, and of units
    radius_, weight_decay_ : the values that were used
    metric_ : the learned map of the encoded inputs, in which the centres lie, or None
    output_weights_, output_biases_ : arrays of outputs by units, and of outputs
    history_ : DataFrame
        Per iteration, the loss and, with early stopping, the validation loss.
    stop_reason_ : {"converged", "early_stopping", "max_iter"}
    """

    model_name = "rbf"

    def __init__(
        self,
        radius: float | str = "auto",
        *,
        max_units: int = 1000,
        width: float = 1.0,
        output: str = "linear",
        loss: str = "auto",
        weight_decay: float | str = "auto",
        solver: str = "auto",
        max_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        tol: float = 1e-4,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        scale: str | None = "robust",
        random_state: Any = None,
        checkpoint: Any = None,
    ) -> None:
        self.radius = radius
        self.max_units = max_units
        self.width = width
        self.output = output
        self.loss = loss
        self.weight_decay = weight_decay
        self.solver = solver
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.tol = tol
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.scale = scale
        self.random_state = random_state
        self.checkpoint = checkpoint
