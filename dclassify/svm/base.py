"""What kernel machines share at the edge: their parameters, encoding, and prediction from pairs."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from dclassify.base import (
    Classifier,
    Prediction,
    Regressor,
    check_choice,
    check_integer,
    check_number,
)
from dclassify.base.state import require_array, require_encoder
from dclassify.data.block import Block
from dclassify.data.encoding import SCALES, Encoder, Moments, find_encoding
from dclassify.data.inputs import slices
from dclassify.data.table import Rows
from dclassify.data.types import Codes, Floats, Integers
from dclassify.engine import Job, on_lead, summarise, warn
from dclassify.store import Checkpoint, Checkpointed, open_checkpoint
from dclassify.svm.formulations import Solver
from dclassify.svm.kernel import KINDS, MAX_DEGREE, Kernel
from dclassify.svm.metric import Coordinates, Metric
from dclassify.svm.metric_learning import learn_metric
from dclassify.svm.pairwise import Machine, OneVsOne

_KERNEL_DEFAULTS = {"gamma": "scale", "degree": 3, "coef0": 0}
# Rows are predicted in runs of about this many decision values, which bounds memory.
_VALUES_AT_ONCE = 2**22


class KernelLearner(Checkpointed):
    """A learner with a kernel on encoded rows."""

    _added_parameters: ClassVar[dict[str, Any]] = {"checkpoint": None}

    kernel: str
    gamma: float | str
    degree: int
    coef0: float
    tol: float
    scale: str | None

    encoder_: Encoder
    metric_: Metric | None = None

    @property
    def _coordinates(self) -> Coordinates:
        return Coordinates(self.encoder_, self.metric_)

    def _check_parameters(self) -> None:
        check_choice("kernel", self.kernel, KINDS)
        check_number("gamma", self.gamma, above=0, also=["scale", "auto"])
        check_integer("degree", self.degree, at_least=1, at_most=MAX_DEGREE)
        check_number("coef0", self.coef0)
        check_number("tol", self.tol, above=0)
        check_choice("scale", self.scale, ["learned", *SCALES])

    def _check_state(self) -> None:
        require_encoder(self.encoder_, self.schema_)
        if self.metric_ is not None:
            self.metric_.check(self.encoder_.width)

    def _open_checkpoint(self, rows: Rows) -> Job[Checkpoint]:
        return open_checkpoint(self, rows, self._seed(), free=())

    @staticmethod
    def _stage(checkpoint: Checkpoint, name: str, start: Callable[[], Job[Any]]) -> Job[Any]:
        """The result of a stage of training: from the checkpoint, or else from a lead worker."""
        if name in checkpoint:
            return checkpoint.load(name)
        result = yield from on_lead(start)
        checkpoint.save(name, result)
        return result

    def _learn_kernel(self, rows: Rows, checkpoint: Checkpoint) -> Job[Kernel]:
        """Set `encoder_` and `metric_`, and give the kernel with its gamma worked out."""
        ignores_origin = self.kernel in ("linear", "rbf")
        scale = "robust" if self.scale == "learned" else self.scale
        self.encoder_, moments = yield from find_encoding(
            rows, scale, centre=ignores_origin, mark_gaps=True
        )
        self.metric_, narrowing = None, 1.0
        if self.scale == "learned":
            # Another processor might learn a slightly different one, unlike that of the saved work.
            learn = partial(self._learn_metric, rows)
            self.metric_, narrowing = yield from self._stage(checkpoint, "metric", learn)
        if self.gamma == "scale":
            spread = yield from self._spread(rows, moments)
            gamma = (narrowing if self.kernel == "rbf" else 1) / (spread or 1.0)
        else:
            gamma = 1 / self.encoder_.width if self.gamma == "auto" else float(self.gamma)
        kernel = Kernel(self.kernel, gamma, int(self.degree), float(self.coef0))
        for name, default in _KERNEL_DEFAULTS.items():
            if name not in kernel.parameters and getattr(self, name) != default:
                warn(f"{name} has no effect with kernel={self.kernel!r}, whose formula lacks it.")
        return kernel

    def _learn_metric(self, rows: Rows) -> Job[tuple[Metric | None, float]]:
        metric, narrowing = yield from learn_metric(rows, self.encoder_)
        return metric, narrowing

    def _describe(self) -> list[str]:
        if self.metric_ is None:
            return ["Learned scales: none were clearly better"] if self.scale == "learned" else []
        scales = self._scales_table()["scale"].nlargest(10)
        kind = "Learned linear map" if len(self.metric_.mixed) else "Learned scales"
        return [f"{kind}: {', '.join(f'{name} {scale:.2f}' for name, scale in scales.items())}"]

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {} if self.metric_ is None else {"Learned scales": self._scales_table()}

    def _scales_table(self) -> pd.DataFrame:
        """How far the metric stretches a step along each encoded column."""
        assert self.metric_ is not None
        names = pd.Index(self.encoder_.names(self.schema_), name="column")
        return pd.DataFrame({"scale": self.metric_.stretches}, names)

    def _spread(self, rows: Rows, raw: Moments) -> Job[float]:
        """The encoded columns' summed variance; unscaled, about their common mean as is usual."""
        encoded = yield from summarise(partial(_moments, rows, self.encoder_), Moments.merge)
        spread = float(encoded.variance.sum())
        if self.scale is not None:
            return spread
        means = np.where(self.encoder_.is_number, raw.mean[self.encoder_.sources], encoded.mean)
        return spread + float(np.square(means - means.mean()).sum())


def _moments(rows: Rows, encoder: Encoder, block: Block) -> Moments:
    return Moments.of(encoder.transform(block.values, np.float64), rows.weights(block))


class KernelRegressor(KernelLearner, Regressor):
    """A subclass's `_learn` sets `kernel_`, `machine_` and `objective_`."""

    kernel_: Kernel
    machine_: Machine
    objective_: Floats

    @property
    def support_(self) -> Integers:
        """The numbers of the rows, or of the balls, that the model is built on."""
        return self.machine_.ids

    def _check_state(self) -> None:
        super()._check_state()
        self.kernel_.check()
        self.machine_.check(self.encoder_.width)
        require_array("objective_", self.objective_, np.float64, [1])

    def _target_unit(self, spread: float) -> float:
        """The size of the target, whose standard deviation is `spread`, that defaults follow."""
        if not np.isfinite(spread):
            raise ValueError("The target is so large that its variance overflows. Scale it down.")
        return 1.0 if self.scale is None else spread

    def _solver(self, spread: float, cost: float, max_steps: int | None = None) -> Solver:
        # Violations are in the target's units: tol follows them as far as the function can.
        return Solver(self.kernel_, self.tol * min(spread, max(cost, 1.0)), max_steps)

    def _predict(self, block: Block) -> Floats:
        return self.machine_.values(self.kernel_, self._coordinates.transform(block.values))

    def _describe(self) -> list[str]:
        return [
            *super()._describe(),
            f"Kernel: {self.kernel_}",
            f"Support vectors: {len(self.support_):,}",
        ]


class PairwiseClassifier(KernelLearner, Classifier):
    """A subclass's `_learn` sets `encoder_` and `machines_`."""

    multiclass: str
    probability: bool
    decision_function_shape: str = "ovr"

    machines_: OneVsOne

    @property
    def support_(self) -> Integers:
        """The numbers of the rows, or of the balls, that the model is built on."""
        return self.machines_.ids

    def decision_function(self, X: Any) -> Any:
        """Decision values.

        With two classes there is one per row, positive for the second class. With more there is one
        per class: its wins over the others, plus a fraction that grows with their clarity. With
        `decision_function_shape="ovo"` there is one per pair instead, positive for its first class.
        """
        return self._apply(X, partial(self._from_values, self._decisions))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("multiclass", self.multiclass, ["dag", "vote"])
        check_choice("probability", self.probability, [False, True])
        check_choice("decision_function_shape", self.decision_function_shape, ["ovr", "ovo"])

    def _check_state(self) -> None:
        super()._check_state()
        self.machines_.check(len(self.classes_), self.encoder_.width)

    def _has_probabilities(self) -> bool:
        return bool(self.probability)

    def _lacks_probabilities(self) -> bool:
        return self.machines_.lacks_sigmoids

    def _predict(self, block: Block) -> Prediction:
        if self.probability:
            if self._lacks_probabilities():
                raise ValueError("The model was fitted without probability=True. Fit it again.")
            return Prediction.from_scores(self._from_values(self.machines_.probabilities, block))
        return Prediction.from_scores(self._from_values(self._scores, block), "decision")

    def _labels(self, block: Block) -> Codes:
        if self.probability:
            return self._predict(block).labels
        choose = self.machines_.dag if self.multiclass == "dag" else self.machines_.vote
        return self._from_values(choose, block).astype(np.int32)

    def _scores(self, values: Floats) -> Floats:
        if len(self.classes_) == 2:
            return values * [1, -1]
        return self.machines_.class_scores(values, self.multiclass)

    def _decisions(self, values: Floats) -> Floats:
        if len(self.classes_) == 2:
            return -values[:, 0]
        return values if self.decision_function_shape == "ovo" else self._scores(values)

    def _from_values(self, finish: Callable[[Floats], np.ndarray], block: Block) -> np.ndarray:
        """`finish` of the pairs' decision values."""
        self._check_parameters()  # those of prediction may be set after fitting
        runs = slices(len(block), max(1, _VALUES_AT_ONCE // len(self.classes_) ** 2))
        matrices = (self._coordinates.transform(block.values[run]) for run in runs)
        return np.concatenate([finish(self.machines_.decision_values(X)) for X in matrices])

    def _describe(self) -> list[str]:
        machines = self.machines_
        return [
            *super()._describe(),
            f"Kernel: {machines.kernel}",
            f"Support vectors: {len(machines.ids):,}, for {len(machines.biases):,} class pairs",
        ]
