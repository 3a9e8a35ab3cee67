"""Jobs at their defaults whose checkpoints were recorded before the work was done."""

import numpy as np

import dclassify as dc

# The pieces that are deleted from a finished checkpoint, to make it an unfinished one.
UNDONE = ("member-[23].dcm", "*-fold-2.dcm", "model-*.dcm")


def stressed(step):
    return step.weights * (1 + 2 * (step.predictions != step.labels))


def unfinished(folder):
    """By the name of the checkpoint's folder."""
    shallow = dc.DecisionTreeClassifier(max_depth=3)
    candidates = [
        (dc.BaggingClassifier(n_estimators=3), {"estimator__max_depth": [2, 4]}),
        (dc.BoostingClassifier(n_estimators=2), {}),
        (dc.NaiveBayesClassifier(), {}),
        (dc.SVC(), {"C": [0.01]}),
    ]
    jobs = {
        "bagging": dc.BaggingClassifier(n_estimators=4),
        "bagged-svms": dc.BaggingClassifier(dc.SVC(), 4, voting="soft"),
        "bagged-stumps": dc.BaggingClassifier(n_estimators=4).set_params(estimator__max_depth=1),
        "boosting": dc.BoostingClassifier(shallow, 4, weight_update=stressed),
        "sweep": dc.Sweep(candidates, cv=dc.Folds(2, stratified=False)),
    }
    return {name: job.set_params(checkpoint=folder / name) for name, job in jobs.items()}


def fit_weighted(job, table):
    return job.fit(table, "target", sample_weight=1 + np.arange(len(table)) % 3)
