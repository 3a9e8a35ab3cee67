"""A checkpoint answers for its own job alone, and harms nothing else."""

import shutil
import subprocess
import sys
import types
import zipfile
from functools import partial

import numpy as np
import pandas as pd
import pytest

import dclassify as dc
from dclassify.store import fingerprint

TABLE = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200)})
LABELS = TABLE["x"].to_numpy() > 0
STUMP = dc.DecisionTreeClassifier(max_depth=1)


def bag(folder, n_estimators=3, labels=LABELS, **more):
    model = dc.BaggingClassifier(STUMP, n_estimators, checkpoint=folder, random_state=0)
    return model.set_params(**more).fit(TABLE, labels)


def defined(source, value):
    scope = {"__name__": "a_script", "partial": partial, "VALUE": value}
    scope["settings"] = types.ModuleType("settings")
    scope["settings"].beta = value
    exec(source, scope)
    return scope["f"]


SOURCES = {
    "global": "def f(x): return x * VALUE",
    "global of a callee": "def g(): return VALUE\ndef f(x): return f(g())",
    "global of an inner function": "def f(x): return [VALUE for _ in x]",
    "setting of a module": "def f(x): return settings.beta",
    "closure": "f = (lambda v: lambda x: x * v)(VALUE)",
    "default": "def f(x, v=VALUE): return x * v",
    "keyword default": "def f(x, *, v=VALUE): return x * v",
    "attribute": "def f(x): return x * f.v\nf.v = VALUE",
    "partial": "f = partial(round, ndigits=VALUE)",
    "object": "class F:\n def __call__(self, x): return self.v\nf = F()\nf.v = VALUE",
    "class attribute": "class F:\n v = VALUE\n def m(self): return self.v\nf = F().m",
    "set": "f = (lambda v: lambda x: x in v)({'a', 'b', 'c', VALUE})",
    "array": "import numpy\nf = partial(numpy.dot, numpy.full(3, VALUE))",
    "scorer": "from sklearn.metrics import *\nf = make_scorer(fbeta_score, beta=VALUE)",
    "generator": "import numpy\nf = numpy.random.RandomState(VALUE)",
    "foreign model": "from sklearn.svm import SVC\nf = SVC(C=VALUE)",
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_fingerprint_sees_every_bound_value(source):
    one, again, two = (fingerprint(defined(source, value)) for value in (1, 1, 2))
    assert one == again != two


def test_a_fingerprint_is_the_same_in_another_process():
    program = (
        "from tests.store.test_checkpoint import SOURCES, defined, fingerprint\n"
        "print(fingerprint([defined(source, 1) for source in SOURCES.values()]))"
    )
    there = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    here = fingerprint([defined(source, 1) for source in SOURCES.values()])
    assert there.stdout.strip() == here, there.stderr


def test_a_changed_rule_file_is_another_job(tmp_path):
    rules = tmp_path / "rules.csv"
    member = dc.RuleClassifier(rules=rules)
    dc.RuleClassifier().fit(TABLE, LABELS).write_rules(rules)
    bag(tmp_path / "work", estimator=member)
    bag(tmp_path / "work", estimator=member)
    dc.RuleClassifier().fit(TABLE, ~LABELS).write_rules(rules)
    with pytest.raises(ValueError, match="other parameters"):
        bag(tmp_path / "work", estimator=member)


def test_another_job_s_pieces_and_damaged_ones_are_done_again(tmp_path):
    expected = bag(None, 6).predict_table(TABLE)
    bag(tmp_path / "other", 6, ~LABELS)
    bag(mine := tmp_path / "mine", 4)
    shutil.copy(tmp_path / "other/member-5.dcm", mine)
    shutil.copy(mine / "member-0.dcm", mine / "member-4.dcm")
    (mine / "member-1.dcm").write_bytes((mine / "member-1.dcm").read_bytes()[:300])
    (mine / "member-2.dcm").write_bytes(b"")
    kept = (mine / "member-3.dcm").stat().st_mtime_ns
    pd.testing.assert_frame_equal(bag(mine, 6).predict_table(TABLE), expected)
    (mine / "job.dcm").write_bytes(b"")
    pd.testing.assert_frame_equal(bag(mine, 6).predict_table(TABLE), expected)
    assert (mine / "member-3.dcm").stat().st_mtime_ns == kept


@pytest.mark.parametrize("name", ["member-0.dcm", "job.dcm", "notes.txt"])
def test_a_folder_of_other_files_is_refused(name, tmp_path):
    dc.save(bag(None), tmp_path / name)
    before = (tmp_path / name).read_bytes()
    with pytest.raises(ValueError, match="holds other files"):
        bag(tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_model_saved_among_the_pieces_is_not_replaced(tmp_path):
    dc.save(bag(tmp_path, 1), tmp_path / "member-1.dcm")
    with pytest.raises(ValueError, match="a model that it did not write"):
        bag(tmp_path, 2)
    assert len(dc.load(tmp_path / "member-1.dcm").estimators_) == 1


def test_a_password_stays_out_of_files_and_messages(tmp_path):
    address = "memory://name:invented@host/work"
    dc.save(bag(address), tmp_path / "m.dcm")
    assert b"invented" not in zipfile.ZipFile(tmp_path / "m.dcm").read("model.json")
    with pytest.raises(ValueError, match="other data") as refusal:
        bag(address, labels=~LABELS)
    assert "invented" not in str(refusal.value)


def test_a_job_ends_with_the_defaults_that_it_began_with(tmp_path, monkeypatch):
    def boost(n_estimators, **more):
        model = dc.BoostingClassifier(None, n_estimators, checkpoint=tmp_path, random_state=0)
        return model.set_params(**more).fit(noisy, LABELS)

    noisy = TABLE.round() + np.random.default_rng(1).normal(size=(200, 1))
    expected = boost(4, checkpoint=None)
    begun = boost(2)
    monkeypatch.setitem(dc.BoostingClassifier.__init__.__kwdefaults__, "learning_rate", 0.1)
    monkeypatch.setattr(dc.BoostingClassifier, "_default_member", lambda self: STUMP._unfitted())
    resumed = boost(4)
    continued = begun.set_params(warm_start=True, n_estimators=4, checkpoint=None)
    for model in (resumed, continued.fit(noisy, LABELS)):
        pd.testing.assert_frame_equal(model.history_, expected.history_)
    assert resumed.learning_rate == 1
    with pytest.raises(ValueError, match="other parameters"):
        boost(4, learning_rate=0.5)
