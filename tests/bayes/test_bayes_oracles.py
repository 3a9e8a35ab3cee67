"""Naive Bayes against independent answers."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from sklearn.metrics import mutual_info_score
from sklearn.naive_bayes import CategoricalNB

import dclassify as dc
from dclassify.discrete.cuts import equal_count_cuts, supervised_cuts


def chain(n_rows=300, gaps=0.0, seed=0):
    """Five categories, of which each tends to copy the one before it, and three classes."""
    random = np.random.default_rng(seed)
    target = random.integers(0, 3, n_rows)
    columns, last = {}, target
    for name, size, copying in zip("abcde", (3, 4, 2, 3, 3), (0.5, 0.7, 0.3, 0.6, 0), strict=True):
        last = (
            np.where(random.random(n_rows) < copying, last, random.integers(0, 12, n_rows)) % size
        )
        columns[name] = pd.Series(last).astype("str").mask(random.random(n_rows) < gaps)
    return pd.DataFrame(columns), target


@pytest.mark.parametrize("alpha", [1.0, 0.2])
def test_without_links_it_equals_categorical_nb(alpha):
    X, y = chain()
    weights = np.random.default_rng(1).uniform(0.1, 3, len(y))
    ours = dc.NaiveBayesClassifier(None, alpha=alpha).fit(X, y, weights)
    totals = np.bincount(y, weights)
    in_rows = weights * (totals / np.bincount(y, weights**2))[y]
    theirs = CategoricalNB(alpha=alpha, class_prior=totals / totals.sum())
    theirs.fit(X.astype(int), y, in_rows)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X.astype(int)), 1e-10)


def link_score(X, y, first, second, criterion):
    known = pd.DataFrame({"x": X[first], "y": X[second], "k": y}).dropna()
    gain = sum(len(part) * mutual_info_score(part.x, part.y) for _, part in known.groupby("k"))
    p = 3 * (X[first].nunique() - 1) * (X[second].nunique() - 1)
    n = len(known)
    return {"aic": gain - p, "bic": gain - p * np.log(n) / 2, "mic": gain / n}[criterion]


def is_forest(links):
    incidence = [[(name == a) - (name == b) for name in "abcde"] for a, b in links]
    return not links or np.linalg.matrix_rank(incidence) == len(links)


@pytest.mark.parametrize(("criterion", "threshold"), [("aic", 0), ("bic", -9), ("mic", 0.04)])
@pytest.mark.parametrize("counts_per_pass", [1, 2**22])
def test_links_are_the_best_of_all_forests(criterion, threshold, counts_per_pass, monkeypatch):
    monkeypatch.setattr("dclassify.bayes.links.COUNTS_PER_PASS", counts_per_pass)
    X, y = chain(gaps=0.15)
    model = dc.NaiveBayesClassifier(criterion=criterion, threshold=threshold).fit(X, y)
    scores = {pair: link_score(X, y, *pair, criterion) for pair in combinations("abcde", 2)}
    table = model.links_.set_index(["first", "second"])
    assert table[criterion].to_dict() == pytest.approx(scores)
    allowed = [pair for pair, score in scores.items() if score > threshold]
    forests = filter(is_forest, (some for n in range(5) for some in combinations(allowed, n)))
    best = max(forests, key=lambda links: sum(scores[link] - threshold for link in links))
    assert best
    assert set(table.index[table.linked]) == set(best)


def test_missing_values_are_summed_out_exactly():
    X, y = chain(gaps=0.1)
    model = dc.NaiveBayesClassifier([("a", "b"), ("b", "c"), ("c", "d"), ("b", "e")]).fit(X, y)
    every = pd.DataFrame(product(*(X[name].dropna().unique() for name in X)), columns=X.columns)
    joint = np.tile(np.bincount(y) / len(y), (len(every), 1))
    for name in X:
        table = model.probability_table(name)
        joint *= every.join(table, on=table.index.names)[[0, 1, 2]].to_numpy()
    assert joint.sum() == pytest.approx(1)
    queries = chain(150, gaps=0.5, seed=3)[0]
    for (_, row), found in zip(queries.iterrows(), model.predict_proba(queries), strict=True):
        known = row.dropna()
        summed = joint[(every[known.index].to_numpy() == known.to_numpy()).all(axis=1)].sum(axis=0)
        np.testing.assert_allclose(found, summed / summed.sum(), 1e-10)


@pytest.mark.parametrize("criterion", ["chi2", "gini", "misclassification"])
@pytest.mark.parametrize("seed", range(3))
def test_supervised_cuts_equal_an_exhaustive_search(criterion, seed):
    counts = np.random.default_rng(seed).integers(1, 20, (9, 3)).astype(float)

    def score(cuts):
        table = np.add.reduceat(counts, [0, *cuts])
        if criterion == "chi2":
            return chi2_contingency(table, correction=False).statistic
        purity = (table**2).sum(axis=1) / table.sum(axis=1)
        return purity.sum() if criterion == "gini" else table.max(axis=1).sum()

    cuts = supervised_cuts(counts, criterion, 4)
    assert len(cuts) <= 3
    assert score(cuts) == pytest.approx(max(map(score, combinations(range(1, 9), 3))))


def test_a_heavy_value_takes_one_interval_of_equal_count():
    assert equal_count_cuts(np.array([100.0, 1, 1, 1, 1, 1, 1]), 4).tolist() == [1, 3, 5]


@pytest.mark.parametrize(
    ("discretizer", "n_bins", "labels"),
    [
        ("equal_width", 4, ["<= 25", "in (25, 50]", "in (50, 75]", "> 75"]),
        ("equal_count", 2, ["<= 19.5", "> 19.5"]),
        ("gini", "auto", ["<= 11.5", "> 11.5"]),
    ],
)
def test_intervals(discretizer, n_bins, labels):
    X = pd.DataFrame({"x": [*range(39), 100]})
    model = dc.NaiveBayesClassifier(discretizer=discretizer, n_bins=n_bins).fit(X, X.index < 12)
    assert model.probability_table("x").index.tolist() == labels


@pytest.mark.parametrize(("links", "limit"), [(None, 0.17), ("tree", 0.15)])
def test_error_on_adult(shared_table, links, limit):
    table = shared_table("adult")
    model = dc.NaiveBayesClassifier(links).fit(table[:32_561], "target")
    assert (model.predict(table[32_561:]) != table.target[32_561:]).mean() <= limit
