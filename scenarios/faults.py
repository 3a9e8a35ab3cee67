"""Kill, freeze or pause workers at seeded moments, and compare each model with an undisturbed one.

    python -m scenarios.faults --faults 30 --seed 0

The jobs and the kinds of fault take turns. For each, the seed picks the input, the strategy, the
victims among the two workers, and the moment. A frozen or paused worker stays so until the fit
ends. A last fit has its lead killed five times. Local threads train the undisturbed models.
"""

import argparse
import io
import random
import tempfile
import zipfile
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
from sklearn.base import clone, is_regressor

import dclassify as dc
from scenarios.benchmarks.harness import print_table, timed
from scenarios.processes import Processes, Saboteur
from scenarios.synthetic import make_frame

N_PARTS = 5
INPUTS = ("files", "pandas", "dask")
KINDS = ("killed", "frozen", "killed", "paused")
VICTIMS = {"lead": [0], "peer": [1], "both": [0, 1]}
LONGEST_DELAY = 0.03  # after work is handed out: it may be on its way, running or finished


def jobs():
    tree = dc.DecisionTreeClassifier(max_depth=4, random_state=0)
    bayes = dc.NaiveBayesClassifier()
    models = {
        "bagging": dc.BaggingClassifier(n_estimators=8, oob_score=True),
        "boosting": dc.BoostingClassifier(tree, n_estimators=4),
        "sweep": dc.Sweep([(tree, {"max_depth": [2, 5]}), (bayes, {})], cv=3),
        "integration": dc.IntegrationClassifier([("tree", tree), ("bayes", bayes)], cv=3),
        "gradient boosting": dc.GradientBoostingClassifier(n_estimators=8),
        "tree": dc.DecisionTreeClassifier(pruning="reduced_error"),
        "svm": dc.SVC(probability=True),
        "sbm": dc.SupportBallMachine(max_balls=200),
        "knn": dc.KNeighborsClassifier(),
        "network": dc.NeuralNetworkClassifier(n_hidden=8),
        "rbf": dc.RBFNetworkClassifier(max_units=30),
        "bayes": dc.NaiveBayesClassifier(links="tree"),
        "rules": dc.RuleClassifier(),
        "bagged regression": dc.BaggingRegressor(n_estimators=4),
        "svr": dc.SVR(),
        "birch": dc.Birch(max_balls=100),
    }
    for model in models.values():
        if "random_state" in model.get_params(deep=False):
            model.set_params(random_state=0)
    return models


class Trials:
    """One table in several forms, and the models that it should give."""

    def __init__(self, folder, n_rows):
        self.frame = make_frame(n_rows, n_columns=8, n_classes=4, seed=1)
        self.folder = Path(folder)
        # Blocks straddle the parts, and even a short fit has several stretches.
        self.settings = {"dclassify.block-rows": n_rows // 7, "dclassify.stretch": "0s"}
        self._expected = {}
        for number, rows in enumerate(np.array_split(np.arange(n_rows), N_PARTS)):
            self.frame.iloc[rows].to_parquet(self.folder / f"part-{number}.parquet", index=False)

    def table(self, form):
        if form == "files":
            return dc.read_table(self.folder)
        return self.frame if form == "pandas" else dd.from_pandas(self.frame, npartitions=N_PARTS)

    def fit(self, job, form="pandas", strategy="auto", **parameters):
        model = clone(jobs()[job]).set_params(**parameters)
        with dask.config.set({**self.settings, "dclassify.strategy": strategy}):
            return model.fit(self.table(form), "x0" if is_regressor(model) else "target")

    def is_as_expected(self, job, model):
        """Call this where no client is current."""
        if job not in self._expected:
            self._expected[job] = self.essence(self.fit(job))
        return self.essence(model) == self._expected[job]

    def essence(self, model):
        """Every array of the model's file, and its answers. A sweep's timings are left out."""
        if isinstance(model, dc.Sweep):
            return model.results_["score"].tolist(), self.essence(model.best_estimator_)
        with tempfile.TemporaryDirectory() as folder:
            dc.save(model, path := Path(folder, "model.dcm"))
            with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as file:
                arrays = {file.read(name) for name in file.namelist() if name.endswith(".npy")}
        if not hasattr(model, "predict_table"):
            return arrays
        return arrays, model.predict_table(self.frame[:500]).to_csv()


def disturb(job, kind, trials, processes, client, draw):
    """One fit with a fault, as a line of the report. Killed workers are replaced."""
    form, strategy = draw.choice(INPUTS), draw.choice(["replicate", "partition"])
    victim = draw.choice(list(VICTIMS)[: 3 if kind == "killed" else 2])
    places, share, delay = VICTIMS[victim], draw.random(), draw.uniform(0, LONGEST_DELAY)
    pause = partial(processes.pause_worker, client, places[0])
    strike, mend = {
        "killed": (partial(processes.replace_workers, places), lambda: None),
        "frozen": [partial(f, places[0]) for f in (processes.freeze_worker, processes.thaw_worker)],
        "paused": (pause, partial(pause, paused=False)),
    }[kind]
    client.wait_for_workers(len(processes.workers))
    with client.as_current():
        client.n_handed_out = 0
        undisturbed, _ = timed(trials.fit, job, form, strategy)
        while True:  # the number of calls varies a little, so a late moment may never come
            n_calls = client.n_handed_out
            moment = 1 + int(share * n_calls)
            client.plan(moment, strike, delay)
            seconds, model = timed(trials.fit, job, form, strategy)
            if client.has_struck:
                break
    mend()
    return {
        "job": job,
        "input": form,
        "strategy": strategy,
        "fault": f"{victim} {kind}",
        "at call": f"{moment} of {n_calls}",
        "seconds lost": round(max(0.0, seconds - undisturbed), 1),
        "identical": trials.is_as_expected(job, model),
    }


def kill_five_leads(trials, processes, client):
    """Whether the model is the same. The oldest worker is the lead."""
    n_kills = 0

    def kill_the_lead():
        nonlocal n_kills
        processes.replace_workers([0])
        if (n_kills := n_kills + 1) < 5:
            client.plan(15, kill_the_lead, LONGEST_DELAY / 3)

    client.wait_for_workers(len(processes.workers))
    client.plan(15, kill_the_lead, LONGEST_DELAY / 3)
    with client.as_current():
        model = trials.fit("boosting", "files", "partition", n_estimators=60)
    expected = trials.fit("boosting", n_estimators=60)
    return n_kills == 5 and trials.essence(model) == trials.essence(expected)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", "--kills", type=int, default=30)
    parser.add_argument("--first", type=int, default=0, help="skip the faults before this one")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=3000)
    options = parser.parse_args(arguments)
    lines = []
    with (
        tempfile.TemporaryDirectory() as folder,
        Processes() as processes,
        Saboteur(processes.address, set_as_default=False) as client,
    ):
        trials = Trials(folder, options.rows)
        for number, job in islice(enumerate(cycle(jobs())), options.first, options.faults):
            draw = random.Random(f"{options.seed} {number}")
            kind = KINDS[(number + number // len(jobs())) % len(KINDS)]
            lines.append(disturb(job, kind, trials, processes, client, draw))
            print(*lines[-1].values(), sep=", ", flush=True)
        survived = kill_five_leads(trials, processes, client)
    print_table("Fits with a fault", lines)
    n_same = sum(line["identical"] for line in lines)
    print(f"\n{n_same} of {len(lines)} models are identical to the undisturbed ones.")
    print(
        f"With five leads killed in one fit, the model is {'identical' if survived else 'OTHER'}."
    )
    return n_same != len(lines) or not survived


if __name__ == "__main__":
    raise SystemExit(main())
