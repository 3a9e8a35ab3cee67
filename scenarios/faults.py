"""Kill workers at seeded random moments, and compare each model with one trained undisturbed.

    python -m scenarios.faults --kills 30 --seed 0

The jobs take turns. For each, the seed picks the input, the strategy, which of the two workers are
killed (with SIGKILL), and the moment. The undisturbed model is trained on local threads.
"""

import argparse
import io
import random
import tempfile
import time
import zipfile
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
from sklearn.base import clone, is_regressor

import dclassify as dc
from scenarios.benchmarks.harness import print_table
from scenarios.processes import Processes, Saboteur
from scenarios.synthetic import make_frame

N_PARTS = 5
INPUTS = ("files", "pandas", "dask")
VICTIMS = ([0], [1], [0, 1])
LONGEST_DELAY = 0.03  # after a task is handed out: it may be on its way, running or finished


def jobs():
    tree = dc.DecisionTreeClassifier(max_depth=4, random_state=0)
    bayes = dc.NaiveBayesClassifier()
    models = {
        "bagging": dc.BaggingClassifier(n_estimators=8, oob_score=True),
        "boosting": dc.BoostingClassifier(tree, n_estimators=4),
        "sweep": dc.Sweep([(tree, {"max_depth": [2, 5]}), (bayes, {})], cv=3),
        "integration": dc.IntegrationClassifier([("tree", tree), ("bayes", bayes)], cv=3),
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
        self.settings = {"dclassify.block-rows": n_rows // 7}  # blocks that straddle the parts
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


def kill_during(job, trials, processes, client, draw):
    """One fit in which workers are killed and replaced, as a line of the report."""
    form, strategy = draw.choice(INPUTS), draw.choice(["replicate", "partition"])
    victims, share, delay = draw.choice(VICTIMS), draw.random(), draw.uniform(0, LONGEST_DELAY)
    client.wait_for_workers(len(processes.workers))
    with client.as_current():
        client.n_handed_out = 0
        trials.fit(job, form, strategy)
        while True:  # the number of tasks varies a little, so a late moment may never come
            n_tasks = client.n_handed_out
            moment = 1 + int(share * n_tasks)
            client.plan(moment, partial(processes.replace_workers, victims), delay)
            start = time.perf_counter()
            model = trials.fit(job, form, strategy)
            if client.has_struck:
                break
    return {
        "job": job,
        "input": form,
        "strategy": strategy,
        "workers killed": len(victims),
        "at task": f"{moment} of {n_tasks}",
        "seconds": round(time.perf_counter() - start, 1),
        "identical": trials.is_as_expected(job, model),
    }


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", type=int, default=3000)
    options = parser.parse_args(arguments)
    draw, lines = random.Random(options.seed), []
    with (
        tempfile.TemporaryDirectory() as folder,
        Processes() as processes,
        Saboteur(processes.address, set_as_default=False) as client,
    ):
        trials = Trials(folder, options.rows)
        for job in islice(cycle(jobs()), options.kills):
            lines.append(kill_during(job, trials, processes, client, draw))
            print(*lines[-1].values(), sep=", ", flush=True)
    print_table("Fits in which workers were killed", lines)
    n_same = sum(line["identical"] for line in lines)
    print(f"\n{n_same} of {len(lines)} models are identical to the undisturbed ones.")
    return n_same != len(lines)


if __name__ == "__main__":
    raise SystemExit(main())
