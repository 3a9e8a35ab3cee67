"""Records what later versions must keep working: `python -m tests.compatibility.record`.

It adds the new public names to `interface.txt`, and stores a file of each kind that the current
format version lacks. It never changes or removes what is recorded already.
"""

import importlib
import inspect
from pathlib import Path

import click
import pandas as pd

import dclassify as dc
from dclassify.cli import main
from dclassify.records import RECORDS
from dclassify.store.archive import FORMAT_VERSION
from tests.compatibility.unfinished import UNDONE, fit_weighted, unfinished
from tests.shared.estimators import ESTIMATORS, answers, fit, task

HERE = Path(__file__).parent
INTERFACE = HERE / "interface.txt"
TABLE = HERE / "table.parquet"
MADE_BY_US = {"dc.ClusterError", "dc.SolverError", "dc.Evaluation", "dc.Comparison"}

# What the manual teaches beside the names of `dclassify` itself, by module.
TAUGHT = {
    "base": "Classifier Learner Prediction Predictor Regressor check_choice check_integer "
    "check_number",
    "data.encoding": "find_encoder",
    "data.randomness": "derive_seed row_uniforms",
    "engine": "accumulate capacity gather in_few_rounds iterate on_lead once parallel_map progress "
    "spawn stop_if_cancelled summarise together warn workspace",
    "report": "cross_validation_report plot_folds plot_history plot_importances plot_sweep "
    "sweep_report",
    "store": "storable",
}


def interface():
    """A line for each public name, method, parameter, command and flag."""
    lines = []
    for name in dc.__all__:
        lines += _calls(f"dc.{name}", value := getattr(dc, name))
        if inspect.isclass(value):
            for member in _own_members(value):
                lines += _calls(f"dc.{name}.{member}", inspect.getattr_static(value, member))
    for module, names in TAUGHT.items():
        home = importlib.import_module(f"dclassify.{module}")
        for name in names.split():
            lines += _calls(f"dclassify.{module}.{name}", getattr(home, name))
    lines += [f"record {name}" for name in RECORDS if not name.startswith("user.")]
    context = click.Context(main)
    commands = {
        f"dclassify {name}": main.get_command(context, name) for name in main.list_commands(context)
    }
    for name, command in ({"dclassify": main} | commands).items():
        flags = [flag for each in command.params for flag in (*each.opts, *each.secondary_opts)]
        lines += [name, *(f"{name} {flag}" for flag in flags)]
    return set(lines)


def _own_members(kind):
    ours = [each for each in kind.__mro__ if each.__module__.startswith("dclassify.")]
    names = {name for each in ours for name in vars(each) if not name.startswith("_")}
    return {name for name in names if not name.endswith("_request")}  # scikit-learn adds those


def _calls(name, value):
    if not (inspect.isfunction(value) or inspect.isclass(value)) or name in MADE_BY_US:
        return [name]
    parameters = [p for p in inspect.signature(value).parameters.values() if p.name != "self"]
    return [name] + [
        f"{name}({p.name})" if p.kind is p.KEYWORD_ONLY else f"{name}({place}: {p.name})"
        for place, p in enumerate(parameters)
    ]


def checkpointed(folder):
    """Jobs that keep a checkpoint, by the name of its folder."""
    tree = dc.DecisionTreeClassifier(max_depth=2)
    return {
        "bagging": dc.BaggingClassifier(tree, 2, checkpoint=folder / "bagging"),
        "boosting": dc.BoostingClassifier(tree, 2, checkpoint=folder / "boosting"),
        "sweep": dc.Sweep([(tree, {"max_depth": [1, 2]})], cv=2, checkpoint=folder / "sweep"),
    }


def record():
    known = set(INTERFACE.read_text().splitlines()) if INTERFACE.exists() else set()
    INTERFACE.write_text("".join(f"{line}\n" for line in sorted(known | interface())))
    folder = HERE / f"format_{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    messy = pd.read_parquet(TABLE)
    for name in ESTIMATORS:
        if not (folder / f"{name}.dcm").exists():
            model = fit(name, task(name, messy))
            dc.save(model, folder / f"{name}.dcm")
            answers(model, task(name, messy)).to_parquet(folder / f"{name}.parquet")
    classes = task("RuleClassifier", messy)
    for path in (folder / "rules.csv", folder / "rules.xlsx"):
        if not path.exists():
            dc.load(folder / "RuleClassifier.dcm").write_rules(path)
    if not (folder / "checkpoints").exists():
        for name, job in checkpointed(folder / "checkpoints").items():
            job.fit(classes, "target")
            answers(job, classes).to_parquet(folder / "checkpoints" / f"{name}.parquet")
    if not (folder / "unfinished").exists():
        for job in unfinished(folder / "unfinished").values():
            answers(fit_weighted(job, classes), classes).to_parquet(f"{job.checkpoint}.parquet")
            for piece in [each for glob in UNDONE for each in job.checkpoint.glob(glob)]:
                piece.unlink()


if __name__ == "__main__":
    record()
