"""`serving.operations.Operations` as an ONNX graph: each method records nodes and computes nothing.

Everything is in double precision, so a value is on the same side of every threshold as in Python.
"""

from collections.abc import Callable, Sequence
from functools import partialmethod
from itertools import count
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from dclassify.serving.operations import State


class Tensor:
    """A value in a graph, with NumPy's operators."""

    __array_ufunc__ = None  # so that an array on the left hands the operation to us

    def __init__(self, graph: "Graph", name: str, dtype: Any) -> None:
        self.graph, self.name, self.dtype = graph, name, np.dtype(dtype)

    def reshape(self, *shape: int) -> "Tensor":
        return self.graph.add("Reshape", self, shape)

    def _combine(self, operator: str, other: Any, dtype: Any = None) -> "Tensor":
        return self.graph.add(operator, self, self.graph.cast(other, self.dtype), dtype=dtype)

    __add__ = __radd__ = partialmethod(_combine, "Add")
    __mul__ = __rmul__ = partialmethod(_combine, "Mul")
    __sub__ = partialmethod(_combine, "Sub")
    __truediv__ = partialmethod(_combine, "Div")
    __matmul__ = partialmethod(_combine, "MatMul")
    __lt__ = partialmethod(_combine, "Less", dtype=np.bool_)
    __gt__ = partialmethod(_combine, "Greater", dtype=np.bool_)
    __ge__ = partialmethod(_combine, "GreaterOrEqual", dtype=np.bool_)
    equals = partialmethod(_combine, "Equal", dtype=np.bool_)

    def __floordiv__(self, divisor: int) -> "Tensor":
        """Integers must not be negative."""
        quotient = self._combine("Div", divisor)
        return self.graph.add("Floor", quotient) if self.dtype.kind == "f" else quotient

    def __mod__(self, divisor: int) -> "Tensor":
        return self - self // divisor * divisor


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._names = (f"dclassify/{number}" for number in count())
        self._known: dict[tuple[Any, ...], Tensor] = {}

    def add(self, operator: str, *inputs: Any, dtype: Any = None, **attributes: Any) -> Tensor:
        """A node whose result has `dtype`, or else that of its first input."""
        given = list(map(self.tensor, inputs))
        result = self._new(dtype or given[0].dtype)
        names = [each.name for each in given]
        self.nodes.append(helper.make_node(operator, names, [result.name], **attributes))
        return result

    def tensor(self, value: Any) -> Tensor:
        """A tensor as it is, or else a constant, which the file holds once."""
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value)
        content = tuple(array.flat) if array.dtype.hasobject else array.tobytes()
        if (key := (array.dtype, array.shape, content)) not in self._known:
            self._known[key] = constant = self._new(array.dtype)
            self.constants.append(numpy_helper.from_array(array, constant.name))
        return self._known[key]

    def cast(self, value: Any, dtype: Any) -> Tensor:
        if not isinstance(value, Tensor):
            return self.tensor(np.asarray(value, dtype))
        if value.dtype == dtype:
            return value
        return self.add("Cast", value, to=onnx_type(dtype), dtype=dtype)

    exp = partialmethod(add, "Exp")
    log = partialmethod(add, "Log")
    isnan = partialmethod(add, "IsNaN", dtype=np.bool_)
    minimum = partialmethod(add, "Min")
    take = partialmethod(add, "Gather")
    columns = partialmethod(add, "Gather", axis=1)
    put = partialmethod(add, "ScatterElements")
    argmax = partialmethod(add, "ArgMax", axis=1, keepdims=0, dtype=np.int64)

    def where(self, mask: Tensor, chosen: Any, other: Any) -> Tensor:
        return self.add("Where", mask, chosen, other, dtype=self.tensor(chosen).dtype)

    def hstack(self, tables: Sequence[Tensor]) -> Tensor:
        return self.add("Concat", *tables, axis=1)

    def sum(self, table: Tensor) -> Tensor:
        return self.add("ReduceSum", table, [1])

    def max(self, table: Tensor) -> Tensor:
        return self.add("ReduceMax", table, [1])

    def sum_in_order(self, array: Tensor) -> Tensor:
        return self.columns(self.add("CumSum", array, 1), -1)

    def sort(self, table: Tensor) -> Tensor:
        ordered = self.add("TopK", table, self._shape(table, 1), largest=0)
        self.nodes[-1].output.append(next(self._names))  # the order itself, which is not used
        return ordered

    def interp(self, column: Tensor, knots: np.ndarray, values: np.ndarray) -> Tensor:
        column = self.where(column < knots[0], knots[0], column)
        segment = self.cast(self.sum(self.cast(column >= knots, np.float64)), np.int64) - 1
        slopes = self.take(np.append(np.diff(values) / np.diff(knots), 0.0), segment)
        return slopes * (column - self.take(knots, segment)) + self.take(values, segment)

    def sum_by(self, places: Tensor, table: Tensor, like: Tensor) -> Tensor:
        shape = self.add("Concat", self._shape(like, 0), self._shape(table, 1), axis=0)
        rows = self.add("Expand", places.reshape(-1, 1), self.add("Shape", table, dtype=np.int64))
        return self.put(self.add("Expand", 0.0, shape), rows, table, reduction="add")

    def positions(self, array: Tensor) -> Tensor:
        return self.add("Range", 0, self.take(self._shape(array, 0), 0), 1)

    def nonzero(self, mask: Tensor) -> Tensor:
        return self.add("NonZero", mask, dtype=np.int64).reshape(-1)

    def repeat(self, step: Callable[..., tuple[Any, State]], most: int, state: State) -> State:
        turn, running = self._new(np.int64), self._new(np.bool_)
        before = [self._new(each.dtype) for each in state]
        outer, self.nodes = self.nodes, []
        unfinished, after = step(*before)
        if unfinished is None:
            goes_on = self.add("Identity", running)
        else:
            goes_on = self.add("Size", self.nonzero(unfinished)) > 0
        inputs = [declare(turn, []), declare(running, []), *(declare(e, [None]) for e in before)]
        outputs = [declare(goes_on, []), *(declare(each, [None]) for each in after)]
        body = helper.make_graph(self.nodes, next(self._names), inputs, outputs)
        self.nodes = outer
        first = self.add("Loop", most, True, *state, body=body, dtype=state[0].dtype)
        others = [self._new(each.dtype) for each in state[1:]]
        self.nodes[-1].output.extend(each.name for each in others)
        return first, *others

    def _new(self, dtype: Any) -> Tensor:
        return Tensor(self, next(self._names), dtype)

    def _shape(self, array: Tensor, axis: int) -> Tensor:
        return self.add("Shape", array, start=axis, end=axis + 1, dtype=np.int64)


def onnx_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def declare(tensor: Tensor, shape: Sequence[Any]) -> Any:
    """The tensor as an input or output of a graph."""
    return helper.make_tensor_value_info(tensor.name, onnx_type(tensor.dtype), shape)
