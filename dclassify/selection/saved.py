"""A sweep's finished work in its checkpoint.

A trial is named by its candidate, its fold and its share of the rows, and each of its scores by the
measure. So a later sweep on the same rows uses whatever it has in common with an earlier one.
"""

from contextlib import suppress
from typing import Any, NamedTuple

from dclassify.data.randomness import derive_seed
from dclassify.records import stored_as
from dclassify.selection.candidates import Candidate
from dclassify.selection.scoring import Scoring
from dclassify.store import Checkpoint, fingerprint


@stored_as("selection.Trial")
class Trial(NamedTuple):
    """One candidate, fitted and scored on one fold. Answers are kept only for an integration."""

    scores: dict[str, float]
    seconds: float = 0.0
    said: Any = None  # its class codes or values
    error: str | None = None
    class_scores: Any = None  # its probabilities or decision values


class SavedWork:
    """Remembers nothing, as a sweep without a checkpoint does."""

    def trials(self, family: list[Candidate], fold: int, share: float) -> dict[Candidate, Trial]:
        """Those of the family that need not be run again."""
        return {}

    def save_trials(self, trials: dict[Candidate, Trial], fold: int, share: float) -> None:
        """None of them has failed."""

    def model(self, candidate: Candidate) -> Any:
        """Fitted on all the rows, or None."""

    def save_model(self, candidate: Candidate, model: Any) -> None:
        """Fitted on all the rows."""


class ByContent(SavedWork):
    def __init__(
        self, checkpoint: Checkpoint, folds: list[Any], scoring: Scoring, keeps_answers: bool
    ) -> None:
        self._checkpoint = checkpoint
        self._folds = list(map(fingerprint, folds))
        self._measures = {name: fingerprint(scoring.identity(name)) for name in scoring.measures}
        self._keeps_answers = keeps_answers
        self._learners: dict[Candidate, str] = {}

    def trials(self, family: list[Candidate], fold: int, share: float) -> dict[Candidate, Trial]:
        found = {}
        for candidate in family:
            trial = self._load(self._name("trial", candidate, self._folds[fold], share))
            if trial is None or not trial.scores.keys() >= set(self._measures.values()):
                continue
            if trial.said is not None or share < 1 or not self._keeps_answers:
                scores = {name: trial.scores[key] for name, key in self._measures.items()}
                found[candidate] = trial._replace(scores=scores)
        return found

    def save_trials(self, trials: dict[Candidate, Trial], fold: int, share: float) -> None:
        for candidate, trial in trials.items():
            name = self._name("trial", candidate, self._folds[fold], share)
            earlier = self._load(name) or Trial({})
            scores = {self._measures[measure]: score for measure, score in trial.scores.items()}
            fuller = trial if earlier.said is None else earlier
            self._checkpoint.save(name, fuller._replace(scores=earlier.scores | scores))

    def model(self, candidate: Candidate) -> Any:
        return self._load(self._name("model", candidate))

    def save_model(self, candidate: Candidate, model: Any) -> None:
        with suppress(TypeError):  # a file cannot hold another library's model: it is refitted
            self._checkpoint.save(self._name("model", candidate), model)

    def _name(self, kind: str, candidate: Candidate, *details: Any) -> str:
        if candidate not in self._learners:
            self._learners[candidate] = fingerprint(candidate.learner)
        return f"{kind}-{fingerprint([self._learners[candidate], *details])[:32]}"

    def _load(self, name: str) -> Any:
        return self._checkpoint.load(name) if name in self._checkpoint else None


class ByNumber(SavedWork):
    """The first format, which belongs to one sweep and names its candidates by their numbers."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint

    def trials(self, family: list[Candidate], fold: int, share: float) -> dict[Candidate, Trial]:
        if (name := self._name(family, fold, share)) not in self._checkpoint:
            return {}
        return dict(zip(family, self._checkpoint.load(name), strict=True))

    def save_trials(self, trials: dict[Candidate, Trial], fold: int, share: float) -> None:
        self._checkpoint.save(self._name(list(trials), fold, share), list(trials.values()))

    def model(self, candidate: Candidate) -> Any:
        name = f"model-{candidate.number}"
        return self._checkpoint.load(name) if name in self._checkpoint else None

    def save_model(self, candidate: Candidate, model: Any) -> None:
        self._checkpoint.save(f"model-{candidate.number}", model)

    def _name(self, family: list[Candidate], fold: int, share: float) -> str:
        members = derive_seed(0, repr(share), *(candidate.number for candidate in family))
        return f"trial-{members:016x}-fold-{fold + 1}"
