"""Combining the members' answers. A member is asked only where its answer counts."""

from collections.abc import Callable

import numpy as np

from dclassify.base import Prediction
from dclassify.data.types import Floats, Integers

# Sums of weights closer than this are a tie: thirds from a solver are not exactly equal.
TIE = 1e-7

Ask = Callable[[int, Integers | slice], np.ndarray]  # a member's answers for some of the rows
ALL = slice(None)


def ranked(errors: Floats) -> Integers:
    """The members from the best to the worst. Those without a held-out error come last."""
    return np.argsort(errors, kind="stable")


def vote(ask: Ask, weights: Floats, ranking: Integers, n_rows: int, n_classes: int) -> Prediction:
    """The class with the most weight. In a tie, that of the best member that backs one of them."""
    votes = np.zeros((n_rows, n_classes + 1))  # the last column takes the undecided
    for member in np.flatnonzero(weights).tolist():
        votes[np.arange(n_rows), ask(member, ALL)] += weights[member]
    votes[:, -1] = 0
    top = votes.max(axis=1)
    leading = (votes >= top[:, None] - TIE) & (votes > 0)
    labels = np.where(top > 0, votes.argmax(axis=1), -1).astype(np.int32)
    tied = np.flatnonzero(leading.sum(axis=1) > 1)
    for member in ranking.tolist():
        if not len(tied):
            break
        answers = ask(member, tied)
        settles = leading[tied, answers]
        settled, tied = tied[settles], tied[~settles]
        labels[settled] = answers[settles]
        votes[settled, answers[settles]] = top[settled] + 1e-12  # the label has the highest score
    return Prediction(labels, votes[:, :-1], "votes")


def mix(probabilities: Callable[[int], Floats], weights: Floats) -> Floats:
    """The weighted mean of the members' probabilities. An undecided member's are all zero."""
    sums = sum(
        weights[member] * probabilities(member) for member in np.flatnonzero(weights).tolist()
    )
    return Prediction.from_scores(np.asarray(sums), "votes").probabilities


def blend(ask: Ask, weights: Floats, n_rows: int) -> Floats:
    """The weighted mean of the members that have an answer."""
    sums, totals = np.zeros((2, n_rows))
    for member in np.flatnonzero(weights).tolist():
        values = ask(member, ALL)
        known = ~np.isnan(values)
        sums += weights[member] * np.where(known, values, 0)
        totals += weights[member] * known
    return np.divide(sums, totals, out=np.full(n_rows, np.nan), where=totals > 0)
