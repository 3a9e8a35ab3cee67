"""The migration of checkpoints of format 1, which recorded less about their job.

They hold no defaults, so those are kept here. Their fingerprint left out each parameter at its
default, and saw only a function's own code.
"""

import hashlib
import json
from collections.abc import Collection
from functools import cache
from importlib.resources import files
from typing import Any

from dclassify.base.learner import Learner
from dclassify.store.codec import Writer
from dclassify.store.defaults import Defaults, earlier_defaults

_FOLDS_FIELDS = ("n_folds", "repeats", "stratified", "groups", "time", "random_state")


@cache
def defaults() -> Defaults:
    return json.loads(files(__package__).joinpath("format_1_defaults.json").read_bytes())


def fingerprint(job: Learner, free: Collection[str]) -> str:
    writer = _Fingerprinter()
    chosen = writer._parameters(job)
    fixed = {name: chosen[name] for name in sorted(chosen) if name not in (*free, "checkpoint")}
    return hashlib.sha256(json.dumps([writer.encode(fixed), writer.objects]).encode()).hexdigest()


class _Fingerprinter(Writer):
    def _parameters(self, learner: Learner) -> dict[str, Any]:
        usual = earlier_defaults(type(learner), defaults())
        given = learner.get_params(deep=False).items()
        return {k: v for k, v in given if k not in usual or repr(v) != repr(usual[k])}

    def _record_fields(self, record: Any) -> dict[str, Any]:
        """A field that was added later counts only if it is in use."""
        fields = super()._record_fields(record).items()
        return {
            name: value
            for name, value in fields
            if name in _FOLDS_FIELDS or repr(value) != repr(getattr(type(record), name, ...))
        }

    def _address(self, address: str) -> Any:
        return address

    def _function(self, function: Any, name: str) -> Any:
        reference = super()._function(function, name)
        code = getattr(function, "__code__", None)
        if code is None:
            return reference
        constants = [each for each in code.co_consts if isinstance(each, int | float | str)]
        return [reference, code.co_code.hex(), code.co_names, repr(constants)]
