"""The flags that choose a model and set its parameters."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import click

from dclassify.cli.shared.functions import function_or_text
from dclassify.cli.shared.groups import option_group
from dclassify.cli.shared.messages import suggestion
from dclassify.cli.shared.targets import TASKS

DEFAULT_MODEL = "bagging"
WORDS = {"none": None, "null": None, "true": True, "false": False, "inf": float("inf")}


@dataclass(frozen=True)
class ModelChoice:
    """A model by name, the models nested in it, and parameter settings."""

    model: str | None = None
    base: Sequence[str] = ()
    settings: Sequence[str] = ()
    seed: int | None = None
    checkpoint: str | None = None

    @property
    def names(self) -> list[str]:
        return [self.model or DEFAULT_MODEL, *self.base]

    def tasks(self) -> list[str]:
        """The tasks that the choice can do. Refuses an unknown name, before any data is read."""
        from dclassify.base import model_names

        for name in self.names:
            if name not in model_names():
                raise click.UsageError(f"No model {name!r}. {suggestion(name, model_names())}")
        # Boosting lets the target settle the task, so that `build` can point to gradient boosting.
        limiting = [name for name in self.names if name != "boosting"]
        return [task for task in TASKS if all(_can_do(name, task) for name in limiting)]

    def files(self) -> list[str]:
        """The rule tables that --set names, which no output may replace."""
        pairs = (setting.partition("=")[::2] for setting in self.settings)
        return [
            text.strip(" '\"") for name, text in pairs if name.strip().split("__")[-1] == "rules"
        ]

    def build(self, task: Any) -> Any:
        """The unfitted estimator for "classification" or "regression"."""
        from dclassify.base import find_model

        if task == "regression" and "boosting" in self.names:
            raise click.UsageError(
                "--model boosting only classifies. For a numeric target use --model "
                "gradient-boosting, or give --task classification if the numbers are classes."
            )
        model: Any = None
        for name in reversed(self.names):
            member, model = model, find_model(name, task)()
            if "estimator" in model.get_params():
                # `--base tree` must not turn boosting's shallow tree into a full one.
                usual = model._default_member()
                model.set_params(
                    estimator=usual if member is None or type(member) is type(usual) else member
                )
            elif member is not None:
                raise click.UsageError(f"--base is for ensembles, and {name} is not one.")
        _seed(model, 0)
        return self.adjust(model)

    def adjust(self, model: Any) -> Any:
        """Apply --seed, --checkpoint and --set to a model."""
        if self.seed is not None:
            _seed(model, self.seed)
        if self.checkpoint is not None:
            if "checkpoint" not in model.get_params():
                raise click.UsageError(
                    f"--checkpoint is for ensembles, networks and kernel machines, and "
                    f"{type(model).__name__} keeps none."
                )
            model.set_params(checkpoint=self.checkpoint)
        for name, value in map(parse_setting, self.settings):
            known = model.get_params()
            if name not in known:
                problem = f"{type(model).__name__} has no parameter {name!r}."
                raise click.UsageError(f"--set: {problem} {suggestion(name, known)}")
            if name == "estimator":
                raise click.UsageError("--set: choose an ensemble's member with --base.")
            model.set_params(**{name: value})
        return model


def parse_setting(setting: str) -> tuple[str, Any]:
    """Split NAME=VALUE. A value is a Python literal, none, true, false, a function, or text."""
    name, has_value, text = (part.strip() for part in setting.partition("="))
    if not has_value:
        raise click.UsageError(f"--set takes NAME=VALUE, not {setting!r}.")
    if text.lower() in WORDS:
        return name, WORDS[text.lower()]
    try:
        return name, ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return name, function_or_text(text)


def _seed(model: Any, seed: int) -> None:
    if "random_state" in model.get_params():
        model.set_params(random_state=seed)


def _can_do(name: str, task: Any) -> bool:
    from dclassify.base import find_model

    try:
        find_model(name, task)
    except ValueError:
        return False
    return True


model_options = option_group(
    "choice",
    ModelChoice,
    click.option(
        "--model",
        metavar="NAME",
        help="gradient-boosting, bagging (the default), boosting, tree, svm, nu-svm, sbm, knn, "
        "network, rbf, bayes or rules; or calibrated, threshold or interval around a --base.",
    ),
    click.option(
        "--base", multiple=True, metavar="NAME", help="The ensemble's member. Repeat to nest."
    ),
    click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="NAME=VALUE",
        help="A parameter, as in estimator__max_depth=12 or distance=module:function. Repeatable.",
    ),
    click.option("--seed", type=click.IntRange(0), metavar="N", help="Random seed; 0 by default."),
    click.option("--checkpoint", metavar="PATH", help="Save progress here, and resume from it."),
)
