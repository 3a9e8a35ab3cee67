"""A model of trees as an ONNX file that takes the raw columns by name."""

import json
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

import dclassify
from dclassify.base import Learner
from dclassify.data.cells import spell
from dclassify.export.columns import encode_columns, input_types
from dclassify.io.files import Address, replace_atomically
from dclassify.serving.model import NotPlain, PlainModel, plain_model

OPSETS = {"": 18, "ai.onnx.ml": 2}
IR_VERSION = 8
MAX_BYTES = 2**31 - 2**24  # a protocol buffer holds 2 GiB


def to_onnx(model: Any, path: Address) -> None:
    """Write a fitted model as an ONNX file, with its encoding, calibration and threshold.

    The model is a tree, bagged or boosted trees or gradient boosting, alone or inside a
    `CalibratedClassifier` or `ThresholdClassifier`. Any other raises a ValueError that names it.

    The file has an input for each column that the model reads, under the column's name: doubles
    for numbers, seconds since 1970 UTC for times, and strings for categories. A gap is NaN or an
    empty string. The outputs are `predicted` and, for a classifier, `probabilities`.
    """
    if not isinstance(model, Learner):
        raise TypeError(
            f"to_onnx takes a dclassify model and then a path, not a {type(model).__name__}."
        )
    check_is_fitted(model)
    model = getattr(model, "best_estimator_", model)
    if not find_spec("onnx"):
        raise ImportError("Exporting needs the onnx package: pip install 'dclassify[onnx]'.")
    try:
        content = _as_onnx(plain_model(model), type(model).__name__).SerializeToString()
    except NotPlain as reason:
        raise ValueError(f"The model cannot be exported: {reason}.") from None
    with replace_atomically(path) as file:
        file.write(content)


def _as_onnx(model: PlainModel, title: str) -> Any:
    from onnx import helper

    from dclassify.export.graph import Graph, Tensor, declare

    graph, schema = Graph(), model.schema
    inputs = {name: Tensor(graph, name, dtype) for name, dtype in input_types(schema).items()}
    if "" in inputs:
        raise NotPlain("one of its columns has no name")
    answers = model.answers(graph, encode_columns(graph, inputs, schema))
    results = {"predicted": (answers, [] if model.is_vector else [len(model.start)])}
    if schema.n_classes:
        labels = graph.take(_labels(schema.classes), model.decide(graph, answers))
        results = {"predicted": (labels, []), "probabilities": (answers, [schema.n_classes])}
    outputs = []
    for name, (result, shape) in results.items():
        output = Tensor(graph, f"{name} (output)" if name in inputs else name, result.dtype)
        graph.nodes.append(helper.make_node("Identity", [result.name], [output.name]))
        outputs.append(declare(output, ["rows", *shape]))
    if sum(constant.ByteSize() for constant in graph.constants) > MAX_BYTES:
        raise NotPlain("its arrays exceed the 2 GiB that an ONNX file holds")
    declared = [declare(each, ["rows"]) for each in inputs.values()]
    exported = helper.make_model(
        helper.make_graph(graph.nodes, title, declared, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*each) for each in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="dclassify",
        producer_version=dclassify.__version__,
    )
    names = {"targets": schema.target_names, "classes": list(map(spell, schema.classes.tolist()))}
    helper.set_model_props(exported, {key: json.dumps(each) for key, each in names.items()})
    return exported


def _labels(classes: np.ndarray) -> np.ndarray:
    """Numbers and truth values as they are, and any other labels as text."""
    if classes.dtype.kind in "fiub":
        return classes
    return np.array(list(map(spell, classes.tolist())), dtype=object)
