"""Checks of an estimator's parameters, each with a message that says what is allowed."""

import inspect
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from dclassify.engine import warn
from dclassify.io.messages import listing, suggestion


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not any(value is choice or (np.isscalar(value) and value == choice) for choice in choices):
        hint = suggestion(value, choices)
        raise ValueError(f"{name} must be one of {listing(choices, 20)}, not {value!r}.{hint}")


def check_number(
    name: str,
    value: Any,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    also: Collection[Any] = (),
    whole: bool = False,
) -> None:
    """A finite number within the bounds, or one of `also`, such as None or "auto"."""
    if (value is None or isinstance(value, str)) and value in also:
        return
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    number: Any = value
    if (
        is_number
        and math.isfinite(number)
        and (at_least is None or number >= at_least)
        and (above is None or number > above)
        and (at_most is None or number <= at_most)
        and (below is None or number < below)
    ):
        return
    bounds = {"at least": at_least, "above": above, "at most": at_most, "below": below}
    limits = " and ".join(f"{word} {bound}" for word, bound in bounds.items() if bound is not None)
    allowed = ("a whole number" if whole else "a number") + (f" ({limits})" if limits else "")
    others = "".join(f" or {other!r}" for other in also)
    raise ValueError(f"{name} must be {allowed}{others}, not {value!r}.")


def check_integer(name: str, value: Any, **bounds: Any) -> None:
    """`check_number`, for a whole number."""
    check_number(name, value, whole=True, **bounds)


def warn_if_set(learner: Any, names: Iterable[str], when: str) -> None:
    """Warn of those parameters that are not at their defaults, since they have no effect `when`."""
    known = inspect.signature(type(learner)).parameters
    if unused := [n for n in names if repr(getattr(learner, n)) != repr(known[n].default)]:
        warn(f"{', '.join(unused)}: no effect {when}.")
