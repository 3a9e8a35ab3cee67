import pytest

import dclassify as dc

X, LABELS = [[0], [1], [5], [6]], ["a", "a", "b", "b"]


def test_probabilities_that_were_not_fitted_are_refused():
    model = dc.SVC().fit(X, LABELS).set_params(probability=True)
    with pytest.raises(ValueError, match="without probability=True"):
        model.predict_proba(X)
    assert model.fit(X, LABELS).predict_proba(X).argmax(axis=1).tolist() == [0, 0, 1, 1]


def test_a_misspelt_way_of_voting_is_refused():
    model = dc.SVC().fit(X, LABELS).set_params(multiclass="dga")
    with pytest.raises(ValueError, match="multiclass"):
        model.predict(X)
