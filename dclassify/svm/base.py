"""What kernel machines share at the edge: their parameters, encoding, and prediction from pairs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dclassify.base import Classifier, Prediction, check_choice, check_integer, check_number
from dclassify.base.learner import Learner
from dclassify.base.state import require_encoder
from dclassify.data.block import Block
from dclassify.data.encoding import SCALES, Encoder, Moments, find_encoding
from dclassify.data.inputs import slices
from dclassify.data.table import Rows
from dclassify.data.types import Codes, Floats
from dclassify.engine import Job, summarise, warn
from dclassify.svm.kernel import KINDS, MAX_DEGREE, Kernel
from dclassify.svm.pairwise import OneVsOne

_KERNEL_DEFAULTS = {"gamma": "scale", "degree": 3, "coef0": 0}
# Rows are predicted in runs of about this many decision values, which bounds memory.
_VALUES_AT_ONCE = 2**22


class KernelLearner(Learner):
    """A learner with a kernel on encoded rows."""

    kernel: str
    gamma: float | str
    degree: int
    coef0: float
    tol: float
    scale: str | None

    encoder_: Encoder

    def _check_parameters(self) -> None:
        check_choice("kernel", self.kernel, KINDS)
        check_number("gamma", self.gamma, above=0, also=["scale", "auto"])
        check_integer("degree", self.degree, at_least=1, at_most=MAX_DEGREE)
        check_number("coef0", self.coef0)
        check_number("tol", self.tol, above=0)
        check_choice("scale", self.scale, SCALES)

    def _check_state(self) -> None:
        require_encoder(self.encoder_, self.schema_)

    def _learn_kernel(self, rows: Rows) -> Job[Kernel]:
        """Set `encoder_`, and give the kernel with its gamma worked out."""
        ignores_origin = self.kernel in ("linear", "rbf")
        self.encoder_, moments = yield from find_encoding(rows, self.scale, centre=ignores_origin)
        if self.gamma == "scale":
            gamma = 1 / ((yield from self._spread(rows, moments)) or 1.0)
        else:
            gamma = 1 / self.encoder_.width if self.gamma == "auto" else float(self.gamma)
        kernel = Kernel(self.kernel, gamma, int(self.degree), float(self.coef0))
        for name, default in _KERNEL_DEFAULTS.items():
            if name not in kernel.parameters and getattr(self, name) != default:
                warn(f"{name} has no effect with kernel={self.kernel!r}, whose formula lacks it.")
        return kernel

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


class PairwiseClassifier(KernelLearner, Classifier):
    """A subclass's `_learn` sets `encoder_` and `machines_`."""

    multiclass: str
    probability: bool
    decision_function_shape: str = "ovr"

    machines_: OneVsOne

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

    def _predict(self, block: Block) -> Prediction:
        if self.probability:
            if self.machines_.lacks_sigmoids:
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
        matrices = (self.encoder_.transform(block.values[run]) for run in runs)
        return np.concatenate([finish(self.machines_.decision_values(X)) for X in matrices])

    def _describe(self) -> list[str]:
        machines = self.machines_
        return [
            f"Kernel: {machines.kernel}",
            f"Support vectors: {len(machines.ids):,}, for {len(machines.biases):,} class pairs",
        ]
