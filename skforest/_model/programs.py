"""Choose how to predict: walk the trees as they are, or compile them into a program.

A sweep is quickest for small trees on many rows, and a lookup for small trees on a few. Each is
compiled once the time that it would have saved pays for that, and kept while the trees stay as
they are. The choice never changes a result.
"""

from collections.abc import Callable
from math import ceil, inf

from skforest._data.table import Table
from skforest._kernels.common import cpu
from skforest._kernels.common.tree import Tree
from skforest._kernels.predict.lookup import MOST_LEAVES, Lookup
from skforest._kernels.predict.sweep import Survey
from skforest._model.lookup import compile_lookup
from skforest._model.sweep import Sweep, compile_sweep

Program = Sweep | Lookup
Compiler = Callable[[list[Tree]], Program | None]

# Measured costs in nanoseconds. Only their ratios matter.
WALK_STEP = 1.2  # for a row
STEP_AMONG_SETS = 3.6  # more, in a tree with categorical splits
WALKED_TREE = 4.0  # for a call
UNCACHED_TREE = 150.0  # more, in a model that is far larger than the cache and not yet packed
CACHED_SPLITS = 100_000  # the size at which that is reached
SWEPT_ROWS = 256  # in a block, which costs as much if it has fewer
SWEEP_CALL = 6000.0
SWEPT_TREE, SWEPT_SPLIT, SWEPT_EDGE = 60.0, 1.4, 1.5  # for a block
SWEPT_PART = 3.0  # for a block, and as much again for its rows
SWEPT_COLUMN = 2.0  # for a row, in each binning or page
LOOKUP_STEP = 1.6  # for a row
LOOKUP_TEST = 0.03  # for a row
MOST_LOOKED_UP = 32  # rows: a lookup takes one thread, and rereads the model for each
COMPILED_SPLIT = 120.0
COMPILED_VALUE = 2.0
COMPILED_PROGRAM = 300_000.0
# A stream's trees change between calls, so they are surveyed only once in so many walks.
WALKS_PER_SURVEY = 50_000


class Programs:
    """Keeps the programs for the trees that last predicted."""

    def __init__(self) -> None:
        self._plan: _Plan | None = None
        self._walks = 0

    def best(self, trees: list[Tree], table: Table) -> Program | None:
        """The program to predict `table` with, or None if walking is the quicker way."""
        if table.indptr is not None:
            return None
        n_rows = len(table.values)
        if self._plan is None or not self._plan.survey.matches(trees):
            self._plan = None
            self._walks += n_rows * len(trees)
            if self._walks < WALKS_PER_SURVEY:
                return None
            survey, self._walks = Survey(trees), 0
            if survey.most_leaves > MOST_LEAVES:  # nor are they kept alive once they are replaced
                return None
            self._plan = _Plan(survey, table.n_columns)
        return self._plan.best(n_rows)


class _Plan:
    """The costs and programs of one list of trees. A program's size is guessed until it is made."""

    def __init__(self, survey: Survey, n_columns: int) -> None:
        self.survey = survey
        self._programs: dict[Compiler, Program | None] = {}
        self._forgone: dict[Compiler, float] = {compile_sweep: 0.0, compile_lookup: 0.0}
        self._choices: dict[int, tuple[Compiler, float]] = {}  # by the number of rows
        self._n_parts, self._n_columns = survey.n_sets, min(n_columns, survey.n_splits)
        self._n_edges: float = min(256 * n_columns, survey.n_splits)
        self._n_tests: float = self._n_edges + survey.n_sets

    def best(self, n_rows: int) -> Program | None:
        compiler, saving = self._choices.get(n_rows) or self._choose(n_rows)
        if saving <= 0:
            return None
        if compiler in self._programs:
            return self._programs[compiler]
        self._forgone[compiler] += saving
        if self._forgone[compiler] < self._compiling():
            return None
        self._keep(compiler)
        return self.best(n_rows)

    def _choose(self, n_rows: int) -> tuple[Compiler, float]:
        """What makes the quicker program for so many rows, and the time it saves over walking."""
        sweeping, looking_up = self._sweeping(n_rows), self._looking_up(n_rows)
        compiler: Compiler = compile_sweep if sweeping <= looking_up else compile_lookup
        choice = compiler, self._walking(n_rows) - min(sweeping, looking_up)
        if n_rows <= MOST_LOOKED_UP:  # working it out would be a quarter of a request's time
            self._choices[n_rows] = choice
        return choice

    def _keep(self, compiler: Compiler) -> None:
        self._programs[compiler] = program = compiler(self.survey.trees)
        self._choices.clear()
        if isinstance(program, Sweep):
            self._n_parts, self._n_edges = len(program.parts), program.n_slices
            self._n_columns = len(program.binnings) + len(program.pages)
        elif compiler is compile_sweep:
            self._n_edges = inf
        else:
            self._n_tests = inf if program is None else program.n_tests

    def _walking(self, n_rows: int) -> float:
        survey = self.survey
        visit = WALKED_TREE + UNCACHED_TREE * min(1, survey.n_splits / CACHED_SPLITS)
        row = WALK_STEP * survey.steps + STEP_AMONG_SETS * survey.steps_among_sets
        return visit * len(survey.trees) + row * n_rows

    def _sweeping(self, n_rows: int) -> float:
        if cpu.get_path() == "plain":
            return inf
        block = SWEPT_TREE * len(self.survey.trees) + SWEPT_SPLIT * self.survey.n_splits
        block += SWEPT_EDGE * self._n_edges + SWEPT_PART * self._n_parts
        row = SWEPT_COLUMN * self._n_columns + SWEPT_PART * self._n_parts / SWEPT_ROWS
        return SWEEP_CALL + block * max(1, ceil(n_rows / SWEPT_ROWS)) + row * n_rows

    def _looking_up(self, n_rows: int) -> float:
        if n_rows > MOST_LOOKED_UP or self._n_tests == inf:
            return inf
        return (LOOKUP_STEP * self.survey.steps + LOOKUP_TEST * self._n_tests) * n_rows

    def _compiling(self) -> float:
        n_splits, n_values = self.survey.n_splits, self.survey.n_values
        return COMPILED_PROGRAM + COMPILED_SPLIT * n_splits + COMPILED_VALUE * n_values
