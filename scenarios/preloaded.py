"""What the server of `scenarios.processes` loads once, so that its forks need not each do it."""

import gc

import dask
import distributed.versions

import dclassify as dc
import dclassify.data.lazy
import dclassify.engine.cluster.engine
import dclassify.io.readers
import dclassify.selection
from scenarios.synthetic import make_frame

for strategy in ("replicate", "partition"):
    with dask.config.set({"dclassify.strategy": strategy, "dclassify.threads": 1}):
        for model in (dc.BaggingClassifier(n_estimators=2), dc.BoostingClassifier(n_estimators=2)):
            model.fit(make_frame(300, 8, n_classes=4), "target")
distributed.versions.get_versions()
gc.freeze()  # else each fork's first collection copies every page
