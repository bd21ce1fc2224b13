"""How a model's raw scores relate to its outputs, such as means or probabilities.

Losses name their link and models hold it, so it lies below both.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from skforest._kernels.predict.scores import inverse_link


@dataclass(frozen=True)
class Link:
    """A link has no state, so two of one class are equal. Arrays have a row for each row."""

    name: ClassVar[str]  # in a saved model, and for the kernel that inverts it while predicting
    treelite: ClassVar[str | None]  # the postprocessor that inverts it, if Treelite has one
    # Whether an error in a raw score is a relative error in the outputs, whatever the score's size.
    is_exponential: ClassVar[bool] = True

    def inverse(self, raw: np.ndarray) -> np.ndarray:
        """The outputs for these raw scores, as a new array."""
        return inverse_link(raw, self.name)

    def to_onnx(self, graph: Any, raw: str, n_outputs: int) -> str:
        """Add `inverse` to an `_export.onnx_graph.Graph`, and return the name of its result."""
        raise NotImplementedError

    def n_values(self, n_outputs: int) -> int:
        """The `n_values` of the task that so many raw scores can serve; 0 if there is none."""
        return n_outputs


class Identity(Link):
    name, treelite, is_exponential = "identity", "identity", False

    def to_onnx(self, graph: Any, raw: str, n_outputs: int) -> str:
        return raw


class Log(Link):
    name, treelite = "log", "exponential"

    def to_onnx(self, graph: Any, raw: str, n_outputs: int) -> str:
        return graph.apply("Exp", raw)


class Logit(Link):
    """One raw score, the log odds of the second of two classes. The outputs are both classes'."""

    name, treelite = "logit", "sigmoid"

    def to_onnx(self, graph: Any, raw: str, n_outputs: int) -> str:
        """Sigmoid is not used, since onnxruntime approximates it in the tails."""
        return graph.apply("Softmax", graph.apply("Mul", raw, graph.constant([-0.5, 0.5])))

    def n_values(self, n_outputs: int) -> int:
        return 2 if n_outputs == 1 else 0


class LogitEach(Link):
    """The log odds of each of several labels."""

    name, treelite = "logit_each", "sigmoid"

    def to_onnx(self, graph: Any, raw: str, n_outputs: int) -> str:
        one, odds_against = graph.constant(1), graph.apply("Exp", graph.apply("Neg", raw))
        return graph.apply("Div", one, graph.apply("Add", one, odds_against))


class Softmax(Link):
    name, treelite = "softmax", "softmax"

    def to_onnx(self, graph: Any, raw: str, n_outputs: int) -> str:
        return graph.apply("Softmax", raw)


class Sorted(Link):
    """Several quantiles of one target, put in rising order so that they never cross."""

    name, treelite, is_exponential = "sorted", None, False

    def to_onnx(self, graph: Any, raw: str, n_outputs: int) -> str:
        count = graph.constant([n_outputs], np.int64)
        return graph.apply("TopK", raw, count, n_results=2, largest=0)

    def n_values(self, n_outputs: int) -> int:
        return 1


IDENTITY, LOG, SORTED = Identity(), Log(), Sorted()
LOGIT, LOGIT_EACH, SOFTMAX = Logit(), LogitEach(), Softmax()
LINKS = {link.name: link for link in (IDENTITY, LOG, LOGIT, LOGIT_EACH, SOFTMAX, SORTED)}
