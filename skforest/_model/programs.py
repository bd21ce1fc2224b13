"""Choose how to predict: walk the trees as they are, or compile them into a program.

A sweep is quickest for small trees on many rows, and a lookup for small trees on a few. Each is
compiled once the time that it would have saved pays for that, and kept while the trees stay as
they are. The choice never changes a result.
"""

from collections.abc import Callable
from math import inf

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
WALK_STEP = 1.2  # for a row; twice this in a tree with categorical splits
WALKED_TREE = 4.0  # for a call
UNCACHED_TREE = 150.0  # more, in a model that is far larger than the cache and not yet packed
CACHED_SPLITS = 100_000  # the size at which that is reached
SWEPT_SPLIT = 0.012  # for a row; a part of a set costs about the same
SWEPT_PLANE = 2.0  # for a row
FEWEST_SWEPT = 80  # rows: what a sweep of any fewer costs
LOOKUP_STEP = 1.0  # for a row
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
        if table.is_sparse:
            return None
        n_rows = len(table.values)
        if self._plan is None or not self._plan.survey.matches(trees):
            self._plan = None
            self._walks += n_rows * len(trees)
            if self._walks < WALKS_PER_SURVEY:
                return None
            plan, self._walks = _Plan(Survey(trees), table.n_columns), 0
            if not plan.may_compile:  # and large trees are not kept alive once they are replaced
                return None
            self._plan = plan
        return self._plan.best(n_rows)


class _Plan:
    """The costs and programs of one list of trees. A program's size is guessed until it is made."""

    def __init__(self, survey: Survey, n_columns: int) -> None:
        self.survey = survey
        self._programs: dict[Compiler, Program | None] = {}
        self._forgone: dict[Compiler, float] = {compile_sweep: 0.0, compile_lookup: 0.0}
        self._settled: dict[int, Program | None] = {}  # by the number of rows, for requests
        self._n_swept: float = survey.n_splits + survey.n_sets
        self._n_planes = min(n_columns, survey.n_splits)
        self._n_tests: float = min(256 * n_columns, survey.n_splits) + survey.n_sets
        if survey.most_leaves > MOST_LEAVES:
            self._n_tests = inf

    @property
    def may_compile(self) -> bool:
        return self._n_tests < inf or self._sweeping(256) < self._walking(256)

    def best(self, n_rows: int) -> Program | None:
        if n_rows in self._settled:
            return self._settled[n_rows]
        sweeping, looking_up = self._sweeping(n_rows), self._looking_up(n_rows)
        compiler: Compiler = compile_sweep if sweeping <= looking_up else compile_lookup
        saving = self._walking(n_rows) - min(sweeping, looking_up)
        if saving > 0 and compiler not in self._programs:
            self._forgone[compiler] += saving
            if self._forgone[compiler] < self._compiling():
                return None
            self._keep(compiler)
            return self.best(n_rows)
        program = self._programs[compiler] if saving > 0 else None
        if n_rows <= MOST_LOOKED_UP:
            self._settled[n_rows] = program
        return program

    def _keep(self, compiler: Compiler) -> None:
        self._programs[compiler] = program = compiler(self.survey.trees)
        self._settled.clear()
        if isinstance(program, Sweep):
            self._n_swept = len(program.splits) + len(program.parts)
            self._n_planes = len(program.binnings) + len(program.pages)
        else:
            self._n_tests = inf if program is None else program.n_tests

    def _walking(self, n_rows: int) -> float:
        survey = self.survey
        visit = WALKED_TREE + UNCACHED_TREE * min(1, survey.n_splits / CACHED_SPLITS)
        steps = survey.steps + survey.steps_among_sets
        return visit * len(survey.trees) + WALK_STEP * steps * n_rows

    def _sweeping(self, n_rows: int) -> float:
        if cpu.get_path() == "plain":
            return inf
        splits = SWEPT_SPLIT * self._n_swept * max(n_rows, FEWEST_SWEPT)
        return splits + SWEPT_PLANE * self._n_planes * n_rows

    def _looking_up(self, n_rows: int) -> float:
        if n_rows > MOST_LOOKED_UP or self._n_tests == inf:
            return inf
        return (LOOKUP_STEP * self.survey.steps + LOOKUP_TEST * self._n_tests) * n_rows

    def _compiling(self) -> float:
        n_splits, n_values = self.survey.n_splits, self.survey.n_values
        return COMPILED_PROGRAM + COMPILED_SPLIT * n_splits + COMPILED_VALUE * n_values
