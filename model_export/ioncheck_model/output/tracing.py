"""NumPy code to an ONNX graph in float64, by running it on stand-ins that record each step.

skl2onnx cannot export these Gaussian processes with their standard deviation. Tracing also keeps
each model's formula in one place.
"""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import NodeProto, TensorProto, helper, numpy_helper

from ioncheck.arrays import Floats, Ints
from ioncheck.output.fields import Fields

OPSET = 17
IR_VERSION = 8
OUTPUTS = ("output_cgy_per_mu", "sd_cgy_per_mu")
_OPERATORS: dict[np.ufunc, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.power: "Pow",
    np.negative: "Neg",
    np.maximum: "Max",
    np.matmul: "MatMul",
    np.exp: "Exp",
    np.log: "Log",
    np.sqrt: "Sqrt",
    np.sin: "Sin",
}


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *operands: Any, **attributes: Any) -> _Traced:
        names = [o.name if isinstance(o, _Traced) else self._constant(o) for o in operands]
        result = _Traced(self, f"step{len(self.nodes)}")
        self.nodes.append(helper.make_node(operator, names, [result.name], **attributes))
        return result

    def _constant(self, value: Any) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


class _Traced(NDArrayOperatorsMixin):
    def __init__(self, graph: _Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **_: Any) -> _Traced:
        doubles = (o if isinstance(o, _Traced) else np.asarray(o, dtype=float) for o in operands)
        return self.graph.add(_OPERATORS[ufunc], *doubles)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any, keywords: dict[str, int]
    ) -> _Traced:
        (operand,), axis = arguments, keywords["axis"]
        if function is np.concatenate:
            return self.graph.add("Concat", *operand, axis=axis)
        axes = np.array([axis], dtype=np.int64)
        if function is np.expand_dims:
            return self.graph.add("Unsqueeze", operand, axes)
        if function is np.sum:
            return self.graph.add("ReduceSum", operand, axes, keepdims=0)
        raise NotImplementedError(function.__name__)


def lookup(table: Floats, rows: Ints) -> Floats:
    """`table[rows]`, which NumPy does not let a stand-in intercept."""
    index: object = rows
    if isinstance(index, _Traced):
        return cast(Floats, index.graph.add("Gather", table, index))
    return table[rows]


def column(values: Floats) -> Floats:
    return np.expand_dims(values, axis=-1)


def to_onnx(predict: Callable[[Fields], Sequence[Floats]], name: str) -> bytes:
    graph = _Graph()
    results = predict(Fields(*(cast(Any, _Traced(graph, key)) for key in Fields._fields)))
    outputs = OUTPUTS[: len(results)]
    for result, output in zip(results, outputs, strict=True):
        graph.nodes.append(helper.make_node("Identity", [cast(_Traced, result).name], [output]))

    def declared(key: str) -> Any:
        kind = TensorProto.INT64 if key == "option" else TensorProto.DOUBLE
        return helper.make_tensor_value_info(key, kind, ["fields"])

    inputs = list(map(declared, Fields._fields))
    model = helper.make_model(
        helper.make_graph(graph.nodes, name, inputs, list(map(declared, outputs)), graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="ioncheck",
    )
    return bytes(model.SerializeToString())
