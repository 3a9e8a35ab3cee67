"""Every learner works under every ensemble, with row weights and class weights."""

import numpy as np
import pytest
from sklearn.base import is_classifier

import dclassify as dc
from tests.shared.estimators import ESTIMATORS, every_predictor, make, task

ENSEMBLES = {
    "bagging": lambda member, **more: (
        dc.BaggingClassifier if is_classifier(member) else dc.BaggingRegressor
    )(member, 3, random_state=0, **more),
    "boosting": lambda member, **more: dc.BoostingClassifier(member, 3, random_state=0, **more),
    "integration": lambda member, **more: (
        dc.IntegrationClassifier if is_classifier(member) else dc.IntegrationRegressor
    )([("a", member), ("b", member)], cv=2, random_state=0, **more),
}


@every_predictor
@pytest.mark.usefixtures("light_portfolio")
def test_a_learner_is_a_member_of_any_ensemble(name, messy):
    table = task(name, messy)[:150]
    # The table's own seed would make the weights follow its first column.
    weights = np.random.default_rng(1).lognormal(size=len(table)) / 1000
    member = ESTIMATORS[name]() if name.startswith("Nu") else make(name)
    classifies = is_classifier(member)
    if "class_weight" in member.get_params():
        member.set_params(class_weight={"mid": 1.5})
    for kind, ensemble in ENSEMBLES.items():
        if kind == "boosting" and not classifies:
            continue
        more = {"class_weight": {"top": 3}} if classifies else {}
        model = ensemble(member, **more).fit(table, "target", weights)
        # The largest class has 40% of the rows, and the mean has an R squared of 0.
        assert model.score(table, "target") > (0.5 if classifies else 0.3), kind
