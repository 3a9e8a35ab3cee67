"""The losses met in training, the parameters to keep, and the decision to stop early."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dclassify.records import stored_as


@stored_as("networks.History")
@dataclass
class History:
    """Keeps the parameters with the least validation loss or, with no such loss, the latest."""

    parameters: np.ndarray
    patience: int
    tol: float
    stop_reason: str = "max_iter"
    records: list[tuple[float, float]] = field(default_factory=list)
    least: float = math.inf
    waited: int = 0

    def add(self, parameters: np.ndarray, loss: float, validation_loss: float) -> None:
        if not math.isfinite(loss):
            raise ValueError(
                "Training diverged: the loss is no longer finite. "
                "Use scale='robust', or a lower learning_rate."
            )
        self.records.append((loss, validation_loss))
        self.waited = self.waited + 1 if validation_loss >= self.least * (1 - self.tol) else 0
        if math.isnan(validation_loss) or validation_loss < self.least:
            self.parameters, self.least = parameters.astype(np.float64), validation_loss
        if self.exhausted:
            self.stop_reason = "early_stopping"

    @property
    def exhausted(self) -> bool:
        """Whether the validation loss has stopped falling."""
        return self.waited >= self.patience

    def forget_least(self) -> None:
        """Call this when later validation losses come from other rows."""
        self.least, self.waited = math.inf, 0

    def frame(self) -> pd.DataFrame:
        iterations = pd.RangeIndex(1, len(self.records) + 1, name="iteration")
        frame = pd.DataFrame(self.records, iterations, ["loss", "validation_loss"])
        return frame.dropna(axis="columns", how="all")
