"""The three-layer neural network: inputs, one layer of sigmoid units, outputs.

What crosses the network and what bounds memory depend on the solver: see `mini_batch` and
`full_batch`.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from dclassify.base import check_integer, check_number
from dclassify.base.state import require_array
from dclassify.data.encoding import Encoder
from dclassify.data.randomness import derive_seed
from dclassify.data.schema import Schema
from dclassify.data.table import Rows
from dclassify.data.types import Floats, Integers
from dclassify.engine import Job
from dclassify.networks.backprop import Architecture
from dclassify.networks.base import (
    MAX_PARAMETERS,
    Network,
    NetworkClassifier,
    NetworkRegressor,
)
from dclassify.networks.closed_form import Layer
from dclassify.networks.objective import Objective
from dclassify.store.checkpoint import open_checkpoint

_LEARNING_RATE = 0.03
_USUAL_FAN_IN = 100


class _NeuralNetwork(Network):
    n_hidden: int
    weight_decay: float

    def _check_parameters(self) -> None:
        check_integer("n_hidden", self.n_hidden, at_least=1, at_most=MAX_PARAMETERS)
        check_number("weight_decay", self.weight_decay, at_least=0)
        super()._check_parameters()

    def _check_state(self) -> None:
        super()._check_state()
        shape = [self.output_weights_.shape[1], self.encoder_.width]
        require_array("the hidden weights", self.hidden_weights_, float, shape)
        require_array("the hidden biases", self.hidden_biases_, float, shape[:1])

    def _learn(self, rows: Rows) -> Job[None]:
        checkpoint = yield from open_checkpoint(self, rows, self._seed(), free=())
        seed = checkpoint.seed
        sources = yield from self._sources(rows, self.early_stopping, seed)
        net = self._architecture(self.n_hidden)
        # Adam moves all weights about equally far, so a unit with more of them moves further.
        fan_in = max(_USUAL_FAN_IN, rows.schema.n_columns, self.n_hidden)
        rate = _LEARNING_RATE * math.sqrt(_USUAL_FAN_IN / fan_in)
        objective = Objective(net, *sources, self.weight_decay)
        start = _random_start(net, _input_ranks(self.encoder_, rows.schema), seed)
        parameters = yield from self._minimise(objective, start, rate, checkpoint)
        first, second = np.split(parameters, [net.n_hidden * (net.n_inputs + 1)])
        first, second = first.reshape(net.n_hidden, -1), second.reshape(net.n_outputs, -1)
        self.hidden_weights_ = first[:, :-1].copy()
        self.hidden_biases_ = first[:, -1].copy()
        self.output_weights_ = second[:, :-1].copy()
        # Training took 1/2 off every hidden value.
        self.output_biases_ = second[:, -1] - self.output_weights_.sum(axis=1) / 2

    def _hidden_layer(self) -> Layer:
        return partial(_sigmoid_values, self.hidden_weights_, self.hidden_biases_)


def _sigmoid_values(weights: Floats, biases: Floats, inputs: np.ndarray) -> Floats:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-biases - inputs @ weights.T))


def _input_ranks(encoder: Encoder, schema: Schema) -> Integers:
    """Each input's place if levels went by name. The table orders them by their rows' weights."""
    ranks = np.arange(encoder.width)
    places = zip(encoder.starts[:-1], encoder.n_indicators, strict=True)
    for column, (start, count) in zip(schema.columns, places, strict=True):
        ranks[start + np.argsort(column.levels[:count])] = start + np.arange(count)
    return ranks


def _random_start(net: Architecture, ranks: Integers, seed: int) -> Floats:
    """Weights that spread standardised rows over the sigmoid's bend, and give small outputs."""
    random = np.random.default_rng(derive_seed(seed, "start"))
    first = random.normal(0, 2 / math.sqrt(net.n_inputs + 1), (net.n_hidden, net.n_inputs + 1))
    first[:, :-1] = first[:, ranks]
    second = random.normal(0, 1 / math.sqrt(net.n_hidden), net.n_outputs * (net.n_hidden + 1))
    return np.concatenate([first.ravel(), second])


class NeuralNetworkClassifier(_NeuralNetwork, NetworkClassifier):
    """A classifier with one hidden layer of sigmoid units, trained by backpropagation.

    Parameters
    ----------
    n_hidden : int, default 100
        The number of hidden units.
    output : {"softmax", "sigmoid", "linear"}, default "softmax"
        The activation of the output units, one per class.
    loss : {"auto", "cross_entropy", "squared_error"}, default "auto"
        "auto" is cross-entropy, unless the output is linear.
    weight_decay : float, default 0.5
        Half this times the sum of squared weights is added to the rows' summed loss.
    solver : {"adam", "rprop", "lbfgs"}, default "adam"
        Adam steps on mini-batches. The others take a pass over the table for each step.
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
    scale : {"robust", "standard", "minmax", None}, default "robust"
        How numeric columns are scaled. "robust" is "standard" without the outliers.
    class_weight : dict, "balanced" or None, default None
        A factor on the weight of each class's rows.
    random_state : int or None, default None
        Seeds the first weights, the order of the rows and which are held out.
    checkpoint : path or None, default None
        A folder where training saves its progress. The same fit resumes from it.

    Attributes
    ----------
    hidden_weights_, hidden_biases_ : arrays of units by encoded inputs, and of units
    output_weights_, output_biases_ : arrays of outputs by units, and of outputs
    history_ : DataFrame
        Per iteration, the loss and, with early stopping, the validation loss.
    stop_reason_ : {"converged", "early_stopping", "max_iter"}
    """

    model_name = "network"

    def __init__(
        self,
        n_hidden: int = 100,
        *,
        output: str = "softmax",
        loss: str = "auto",
        weight_decay: float = 0.5,
        solver: str = "adam",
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
        self.n_hidden = n_hidden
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


class NeuralNetworkRegressor(_NeuralNetwork, NetworkRegressor):
    """A regressor with one hidden layer of sigmoid units, for one or several targets.

    Parameters
    ----------
    n_hidden : int, default 100
        The number of hidden units.
    output : {"linear", "sigmoid"}, default "linear"
        A sigmoid keeps predictions near the range of the training targets.
    loss : {"auto", "squared_error", "cross_entropy"}, default "auto"
        "auto" is squared error. Cross-entropy needs the sigmoid output.
    weight_decay : float, default 0.5
        Half this times the sum of squared weights is added to the rows' summed loss.
    solver : {"adam", "rprop", "lbfgs"}, default "adam"
        Adam steps on mini-batches. The others take a pass over the table for each step.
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
    scale : {"robust", "standard", "minmax", None}, default "robust"
        How numeric columns are scaled. "robust" is "standard" without the outliers.
    random_state : int or None, default None
        Seeds the first weights, the order of the rows and which are held out.
    checkpoint : path or None, default None
        A folder where training saves its progress. The same fit resumes from it.

    Attributes
    ----------
    hidden_weights_, hidden_biases_ : arrays of units by encoded inputs, and of units
    output_weights_, output_biases_ : arrays of outputs by units, and of outputs
    history_ : DataFrame
        Per iteration, the loss and, with early stopping, the validation loss.
    stop_reason_ : {"converged", "early_stopping", "max_iter"}
    """

    model_name = "network"

    def __init__(
        self,
        n_hidden: int = 100,
        *,
        output: str = "linear",
        loss: str = "auto",
        weight_decay: float = 0.5,
        solver: str = "adam",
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
        self.n_hidden = n_hidden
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
