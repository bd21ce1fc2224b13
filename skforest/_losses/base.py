"""What every loss offers to the learners, which never ask which loss they have."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from skforest._data.rows import Rows
from skforest._data.tasks import Task
from skforest._kernels.boosting.losses import Balanced, Objective
from skforest._links import IDENTITY, LOG, LOGIT, LOGIT_EACH, SOFTMAX, Link

# The most that one tree moves a raw score. Newton's step has no bound where the Hessian vanishes,
# and an overshoot through an exponential takes many rounds to undo.
MAX_STEPS = {LOG: 2.0, LOGIT: 10.0, LOGIT_EACH: 10.0, SOFTMAX: 10.0}
# Rows that the scale of the targets is read from, once, and that of the errors, in every round.
SCALE_ROWS, ERROR_ROWS = 100_000, 500


class Loss:
    """A subclass names its `formula`, and overrides whatever else differs from squared error.

    Raw scores are (n_rows, n_outputs), as a model gives them: the rows' offsets are added here.
    """

    formula: ClassVar[type[Objective]]
    link: Link = IDENTITY
    # Where Newton's step will not do: for each output, the quantile of a leaf's residuals that
    # becomes its value. The gradients then only choose the splits.
    leaf_quantiles: np.ndarray | None = None
    # Whether the outputs compete for one probability, so that the Hessian has cross terms.
    has_cross_terms = False
    # Whether `best_constant` is exact for rows without offsets, or only where a search starts.
    has_closed_form = True
    # Where targets differ in scale: by output, what its gradient, Hessian and loss are multiplied
    # by while trees grow, so that each has an equal say in the splits and in when to stop.
    balance: np.ndarray | None = None
    may_balance = True
    # Whether the outputs are alike, so that splits may be searched on random sums of them.
    may_project = True
    # Added to the depth that suits the number of rows.
    extra_layers = 0
    # What a split of all the outputs gains by chance, over what their mean g² / h would suggest.
    shared_noise = 1.0

    def __init__(self, task: Task, given: Any = None) -> None:
        """`given` has the estimator's checked parameters, for a loss that takes any."""
        self.task, self.n_outputs = task, task.n_values

    @property
    def max_step(self) -> float:
        return MAX_STEPS.get(self.link, math.inf)

    def resolved(self, rows: Rows) -> Self:
        """The loss with a value for each "auto", and with the scales of these rows' targets."""
        return self

    def automatic_values(self) -> dict[str, Any]:
        """The values that `resolved` chose, by the name of the parameter."""
        return {}

    def check_rows(self, rows: Rows) -> None:
        """Refuse rows that the loss has no meaning for."""
        if rows.offset is not None:
            check_offset(rows.offset, self.n_outputs)

    def best_constant(self, means: np.ndarray, n_rows: int) -> np.ndarray:
        """The raw scores that suit the targets' means, or the classes' shares."""
        return means

    def typical_hessian(self, means: np.ndarray) -> float:
        """A row's Hessian in order of magnitude, which is the unit of the regularisation."""
        return 1.0

    def least_ridge(self, rows: Rows) -> float:
        """What damps a leaf's step where the Hessians vanish, as they do for a sure class."""
        return float(self.task.classes is not None)

    def curvature(self, mean_loss: float) -> float:
        """What turns the Hessians into the curvature of the expected loss, if they are made up."""
        return 1.0

    def objective(self, rows: Rows, raw: np.ndarray) -> Objective:
        """The formula on these rows. `raw` is (n_outputs, n_rows), C-ordered, offsets included."""
        return self.formula(by_output(rows.y), raw, *self._formula_arguments())

    def balanced(self, objective: Objective, n_values: int) -> Objective:
        """What trees grow on whose leaves hold `n_values`. Trees for one output share no gains."""
        if self.balance is None:
            return objective
        factors = self.balance.copy()
        if n_values == 1:
            factors[:, :2] = 1
        return Balanced(objective, factors)

    def step_scales(self, n_values: int) -> np.ndarray:
        """What turns Newton's steps on `balanced` into steps of the raw scores."""
        if self.balance is None or n_values == 1:
            return np.ones(n_values)
        return self.balance[:, 1] / self.balance[:, 0]

    def confined(self, values: list[np.ndarray], rows: Rows) -> list[np.ndarray]:
        """The values of trees that correct a model, less any move that these rows cannot tell."""
        return values

    def _formula_arguments(self) -> tuple[Any, ...]:
        return ()

    def values(self, rows: Rows, raw: np.ndarray) -> np.ndarray:
        """Each row's loss, unweighted."""
        return self._at(rows, raw).losses(np.arange(len(rows), dtype=np.int32), 1)

    def derivatives(self, rows: Rows, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Unweighted gradients and the Hessians' diagonals, in the shape of `raw`."""
        gradients, hessians = self._at(rows, raw).derivatives()
        return gradients.T, hessians.T

    def _at(self, rows: Rows, raw: np.ndarray) -> Objective:
        return self.objective(rows, by_output(raw if rows.offset is None else raw + rows.offset))


def by_output(by_row: np.ndarray) -> np.ndarray:
    """Transposed, as the formulas read targets and raw scores."""
    return np.ascontiguousarray(by_row.T, np.float64)


def typical_errors(y: np.ndarray, raw: np.ndarray) -> np.ndarray:
    """By output, the median size of the errors that are not 0, or 1. Both have a line for each.

    A loss that grows more slowly than a square has no Hessian that could size a step. The gradient
    over the error stands in for it, and errors count as no less than this, or else the rows that
    happen to be fitted would hold their leaves still.
    """
    some = slice(None, None, 1 + raw.shape[1] // ERROR_ROWS)
    sizes = np.sort(np.abs(raw[:, some] - y[:, some]))
    middles = [line[(line.searchsorted(0, "right") + len(line) - 1) // 2] for line in sizes]
    return np.array([middle or 1.0 for middle in middles])


def log_means(means: np.ndarray, n_rows: int) -> np.ndarray:
    """A class that has no rows, or a count that is all 0, starts from a tenth of a row."""
    return np.log(np.where(means > 0, means, 0.1 / n_rows))


def check_offset(offset: np.ndarray, n_outputs: int) -> None:
    if offset.shape[1] not in (1, n_outputs):
        raise ValueError(
            f"offset has {offset.shape[1]} columns, but the model has {n_outputs} raw score(s) "
            "for each row. Give one column, or one for each."
        )
