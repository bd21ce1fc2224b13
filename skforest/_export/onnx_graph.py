"""Building an ONNX graph, operator by operator. It knows nothing of models."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from skforest._version import __version__

ML = "ai.onnx.ml"
# The next set's TreeEnsemble has no vector leaves, so this one's TreeEnsembleRegressor serves.
OPSETS, IR_VERSION = {"": 18, ML: 4}, 9


class Graph:
    """Collects operators. Values are known by name, and a column may have any name."""

    def __init__(self, onnx: Any, dtype: np.dtype) -> None:
        self.onnx, self.dtype = onnx, dtype
        self.renamed: dict[str, str] = {}  # inputs and outputs whose names were taken
        self._parts: dict[str, list[Any]] = {"nodes": [], "inputs": [], "outputs": []}
        self._names = {""}

    def _unique(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def _declare(self, part: str, wanted: str, dtype: np.dtype, shape: list[int | str]) -> str:
        name, helper = self._unique(wanted), self.onnx.helper
        if name != wanted:
            self.renamed[wanted] = name
        kind = helper.np_dtype_to_tensor_dtype(dtype)
        self._parts[part].append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def input(self, name: str, width: int, *, text: bool = False) -> str:
        return self._declare("inputs", name, np.dtype(object) if text else self.dtype, ["N", width])

    def output(self, name: str, value: str, *shape: int, dtype: DTypeLike | None = None) -> None:
        """`shape` is that of one row. Without a `dtype`, the value is cast to the graph's."""
        if dtype is None:
            value, dtype = self.cast(value, self.dtype), self.dtype
        name = self._declare("outputs", name, np.dtype(dtype), ["N", *shape])
        self._parts["nodes"].append(self.onnx.helper.make_node("Identity", [value], [name]))

    def apply(self, operator: str, *inputs: str, n_results: int = 1, **attributes: Any) -> str:
        """Add an operator, and return its first result."""
        names = [self._unique(f"{operator}{len(self._parts['nodes'])}") for _ in range(n_results)]
        node = self.onnx.helper.make_node(operator, inputs, names, **attributes)
        self._parts["nodes"].append(node)
        return names[0]

    def attach(self, field: str, kind: str, **lists: np.ndarray) -> None:
        """Give the last operator long lists, without `make_node`'s check of every element."""
        for name, values in lists.items():
            attribute = self._parts["nodes"][-1].attribute.add(name=name, type=kind)
            getattr(attribute, field).extend(values.tolist())

    def tensor(self, values: Any, dtype: DTypeLike = np.float64) -> Any:
        return self.onnx.numpy_helper.from_array(np.asarray(values, dtype))

    def constant(self, values: Any, dtype: DTypeLike = np.float64) -> str:
        return self.apply("Constant", value=self.tensor(values, dtype))

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.apply(
            "Cast", value, to=self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        )

    def finished(self, name: str) -> Any:
        helper = self.onnx.helper
        return helper.make_model(
            helper.make_graph(name=name, **self._parts),
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
            ir_version=IR_VERSION,
            producer_name="skforest",
            producer_version=__version__,
        )
