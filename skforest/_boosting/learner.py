"""Boosted trees that learn from a stream.

Every row refreshes the leaves of the model in service, and a drift adds rounds that correct them.
A challenger is a base with such corrections. While the store stands for the stream, the base is a
whole new model. After `fit` it is the fitted trees, which the later rows correct. Past the store
it is the model with more rounds, or with other last ones.
"""

import copy
import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from skforest._boosting import defaults, refresh
from skforest._boosting.fitting import Boosted
from skforest._boosting.regrowth import TREE_BYTES, Regrower, tree_bytes
from skforest._boosting.settings import Settings, refuse_combinations
from skforest._data.extent import Extent
from skforest._data.regions import Region
from skforest._data.retiming import Retiming
from skforest._data.rows import Rows
from skforest._data.tasks import Task
from skforest._kernels.boosting.leaves import settle
from skforest._kernels.common.tree import Tree
from skforest._learner import NODE_BYTES, Part, Regrowth, Step, StreamView, finished, joined
from skforest._links import LOGIT
from skforest._losses.base import Loss
from skforest._losses.choice import loss_for
from skforest._model.editing import rebuilt, widened
from skforest._model.ensemble import Ensemble
from skforest._model.state import ensemble_state, load_ensemble
from skforest._saved import checked, checked_float, checked_int, require
from skforest._threads import thread_count

# A block is this many rows times trees, within these bounds. `predict` waits while they are walked.
WALKS_PER_BLOCK, SMALLEST_BLOCK, LARGEST_BLOCK = 1_000_000, 500, 20_000
# Old rows that damp a refresh, by the new rows in a block. Too few miss where a rare class lies.
NEW_ROWS, OLD_ROWS = (16, 128, 1024, 8192), (32, 256, 256, 1024)
# Past the store, the shares of its own rounds that one challenger after another keeps. It keeps
# them all while they are fewer than the first of these shares of those allowed.
KEPT_SHARES = (0.75, 0.5, 0.75, 0.0)
# The trees of the model, of a challenger and of the copy that this is judged against.
N_MODELS = 3
# Corrections come on top of a model's rounds: up to as many again, and this share of its bytes.
CORRECTING_BYTES = 0.25
# `max_memory` is too low if it leaves no room for so many rounds, or trees of so many leaves.
FEWEST_ROUNDS, FEWEST_LEAVES = 100, 4
# The probability that a class starts with when it is added.
NEW_CLASS_SHARE = 1e-4


class BoostingLearner:
    """A `Learner`. `automatic` holds the values that the loss has chosen for its parameters."""

    def __init__(
        self,
        settings: Settings,
        task: Task,
        seed: int,
        model: Ensemble | None = None,
        automatic: dict[str, Any] | None = None,
    ) -> None:
        """The constraints in `settings` are by column, and they are kept for good."""
        self.settings = settings
        self.task, self.seed, self.automatic = task, seed, automatic or {}
        self.loss = self._loss()
        self.model = model or Ensemble(np.zeros(self.loss.n_outputs), self.loss.link)
        _require_boosted(self.model, self.loss)
        self.base = model.copy() if model and model.trees else None  # as `fit` left it
        self.chosen: dict[str, Any] = {}
        self.age = 0.0  # to which the leaves' weights have decayed
        self.search = refresh.LineSearch()
        self.n_added = 0  # the last rounds, which have answered drifts since the last regrowth

    def _loss(self) -> Loss:
        loss = loss_for(self.task, replace(self.settings, **self.automatic))
        refuse_combinations(self.settings, loss)
        return loss

    def _with(self, **changes: Any) -> Self:
        twin = copy.copy(self)
        vars(twin).update(changes)
        twin.loss = twin._loss()
        return twin

    def with_settings(self, settings: Settings) -> Self:
        n_rounds = self._own_rounds(self.model)
        if self.settings.n_estimators != "auto":  # any more are corrections
            n_rounds = min(n_rounds, self.settings.n_estimators)
        if settings.n_estimators != "auto" and settings.n_estimators < n_rounds:
            raise ValueError(
                f"n_estimators is {settings.n_estimators}, but the stream has "
                f"{n_rounds} rounds, and partial_fit cannot drop any. Set it "
                "back, or fit afresh."
            )
        kept = {name: getattr(self.settings, name) for name in ("monotonic_cst", "interaction_cst")}
        automatic = {k: v for k, v in self.automatic.items() if getattr(settings, k) == "auto"}
        return self._with(settings=replace(settings, **kept), automatic=automatic)

    def with_task(self, task: Task, codes: np.ndarray) -> Self:
        twin = self._with(task=task)
        twin.model = _with_classes(self.model, codes, twin.loss)
        twin.base = (
            _with_classes(self.base, codes, twin.loss) if self.base and codes[1:].size else None
        )
        return twin

    def retimed(self, task: Task, retiming: Retiming) -> Self:
        base = self.base and _retimed(self.base, retiming, has_levels=False)
        return self._with(task=task, model=_retimed(self.model, retiming, True), base=base)

    @property
    def row_bytes(self) -> int:
        """With its share of the rows that arrive meanwhile, and of the store as it was."""
        return 128 + 40 * self.loss.n_outputs

    @property
    def block_rows(self) -> int:
        return min(
            max(SMALLEST_BLOCK, WALKS_PER_BLOCK // (1 + len(self.model.trees))), LARGEST_BLOCK
        )

    @property
    def predicts_targets(self) -> bool:
        is_like_forest = self.task.for_forest is self.task and not self.task.whole_groups
        return is_like_forest and self.loss.leaf_quantiles is None

    def least_tree_bytes(self, rows: Rows | None = None) -> float:
        n_rounds = self.settings.n_estimators
        one_round = TREE_BYTES + FEWEST_LEAVES * self._leaf_bytes
        return N_MODELS * one_round * (FEWEST_ROUNDS if n_rounds == "auto" else n_rounds)

    def _model_bytes(self, stream: StreamView) -> float:
        return max(stream.tree_bytes, self.least_tree_bytes()) / N_MODELS

    @property
    def _leaf_bytes(self) -> int:
        """Two nodes, in each of a round's trees."""
        n_trees = (
            self.loss.n_outputs if self.settings.multiclass_strategy == "tree_per_class" else 1
        )
        return 2 * (n_trees * NODE_BYTES + 8 * self.loss.n_outputs)

    def outputs(self, model: Ensemble, rows: Rows) -> np.ndarray:
        return model.raw(rows.table, thread_count(self.settings.n_jobs, model.work(rows.table)))

    def losses(self, rows: Rows, outputs: np.ndarray) -> np.ndarray:
        return self.loss.values(rows, outputs)

    def errors(self, rows: Rows, outputs: np.ndarray) -> np.ndarray:
        return -self.loss.derivatives(rows, outputs)[0]

    def learn(self, block: Rows, stream: StreamView) -> list[Step]:
        model, settings = self.model, self.settings
        old = stream.sample(int(np.interp(len(block), NEW_ROWS, OLD_ROWS)))
        if old is None:
            old, weight = block.take(slice(OLD_ROWS[1])), _weight(model)
        else:
            weight = old.weight.sum() + (_weight(self.base) * 2**-stream.age if self.base else 0)
        old = old.scaled(max(weight / old.weight.sum(), 1e-9))
        leaves, search = refresh.refreshed(
            model, self.loss, block, old, stream.n_seen, self.search, settings.n_jobs
        )
        steps: list[Step] = [(leaves.commit, 2 ** (self.age - stream.age))]
        if settings.is_monotonic:
            directions = np.array(settings.monotonic_cst, np.int8)
            steps += [(settle, tree, directions) for tree in model.trees]
        return [*steps, (setattr, self, "age", stream.age), (setattr, self, "search", search)]

    def can_fence(self, region: Region) -> bool:
        settings = self.settings
        if settings.interaction_cst or self.task.whole_groups:
            return not region
        return not (settings.is_monotonic and any(settings.monotonic_cst[c.column] for c in region))

    def correction_rows(self, stream: StreamView) -> float:
        return 1

    def corrected(self, part: Part, stream: StreamView, start: float, end: float) -> Iterator[Self]:
        model, base = self.model, self.base
        n_bytes = tree_bytes(model.trees[len(base.trees) if base else 0 :])
        room = (1 + CORRECTING_BYTES) * self._model_bytes(stream) - n_bytes
        n_rounds = 2 * defaults.most_rounds(self.settings) - self._own_rounds(model)
        if room <= 0 or not model.trees:
            return
        loss = loss_for(self.task, replace(self.settings, **self.automatic)).resolved(part.rows)
        regrower = self._regrower(stream, loss, self.seed + stream.n_rows, room / 2)
        parts = [(piece, None) for piece in part.within(base.extent if base else None, self)]
        n_rounds = min(n_rounds // 2, defaults.most_rounds(self.settings))
        corrected = finished(_with_corrections(regrower, model, parts, n_rounds))
        corrected.extent = model.extent
        n_added = self.n_added + corrected.n_rounds - model.n_rounds
        yield self._with(model=corrected, search=refresh.LineSearch(), n_added=n_added)

    def _regrower(
        self,
        stream: StreamView,
        loss: Loss,
        seed: int,
        most_bytes: float,
        later: tuple[Rows, ...] = (),
    ) -> Regrower:
        usual_rounds = max(FEWEST_ROUNDS, self._own_rounds(self.model))
        settings = self._within(self._model_bytes(stream))
        settings = replace(settings, histogram_bytes=stream.scratch_bytes)
        return Regrower(settings, loss, seed, most_bytes, usual_rounds, later)

    def plan(self, stream: StreamView) -> Regrowth | None:
        if not self.model.trees:
            return Regrowth(1, is_challenger=True)
        if stream.owed < 1:
            return None
        is_whole = stream.can_regrow and (self.base is None or stream.fit_has_faded)
        return Regrowth(1, is_challenger=True, is_on_trial=not is_whole, is_gradual=True)

    def regrow(
        self, share: float, stream: StreamView, rival: Ensemble | None
    ) -> Generator[int, None, Self]:
        (rows, drifted), base = stream.replay(), None if stream.fit_has_faded else self.base
        loss = loss_for(self.task, self.settings).resolved(rows)
        model = rival and self._kept(rival, base, stream)
        most_bytes, n_rounds = self._model_bytes(stream), defaults.most_rounds(self.settings)
        corrector = self._regrower(stream, loss, self.seed, CORRECTING_BYTES * most_bytes)
        later = tuple(part.rows for part in drifted)
        weight = sum(some.weight.sum() for some in (rows, *later))

        def with_shares(parts: list[Part]) -> list[tuple[Part, float | None]]:
            pieces = (
                piece
                for part in parts
                for piece in part.within(base.extent if base else None, self)
            )
            unit = stream.mass / stream.n_seen / weight
            return [(piece, unit * piece.rows.weight.sum()) for piece in pieces]

        if model:
            chosen, extent = self.chosen, model.extent
            n_left = n_rounds - (model.n_rounds - (base.n_rounds if base else 0))
            most_bytes = max(most_bytes - tree_bytes(model.trees), CORRECTING_BYTES * most_bytes)
            regrower = self._regrower(
                stream, loss, self.seed + stream.n_regrowths, most_bytes, later
            )
            if base and stream.can_regrow:
                model = yield from _with_corrections(
                    regrower, model, with_shares([Part(rows)]), n_left
                )
            else:
                whole, *beyond = Part(rows).within(base.extent if base else None, self)
                if whole.is_whole:
                    model.trees += yield from regrower.on_top(model, whole.rows, n_left)
                drifted = [*[whole] * (not whole.is_whole), *beyond, *drifted]
            extent = extent and Extent.bounding(rows.table).joined(extent)
        else:
            # A base can tell later rows from earlier ones by their fence, so it learns those too.
            # Otherwise an alarm that passes would cost it all the rows since.
            if drifted and drifted[0].is_whole and drifted[0].region:
                rows, drifted, later = joined([rows, drifted[0].rows]), drifted[1:], later[1:]
            regrower = self._regrower(stream, loss, self.seed, most_bytes, later)
            boosted = yield from regrower.whole(rows)
            base, model, extent = None, boosted.model, boosted.model.extent
            chosen = self._chosen_in(boosted) | loss.automatic_values()
        model = yield from _with_corrections(corrector, model, with_shares(drifted), n_rounds)
        model.extent = extent
        changes = {
            "base": base,
            "n_added": 0,
            "chosen": chosen,
            "automatic": loss.automatic_values(),
        }
        return self._with(model=model, age=stream.age, search=refresh.LineSearch(), **changes)

    def _chosen_in(self, boosted: Boosted) -> dict[str, Any]:
        used = vars(boosted.settings) | {"n_estimators": boosted.model.n_rounds}
        names = [k for k, v in vars(self.settings).items() if isinstance(v, str) and v == "auto"]
        return {name: np.asarray(used[name]).tolist() for name in names if used[name] != "auto"}

    def _kept(self, rival: Ensemble, base: Ensemble | None, stream: StreamView) -> Ensemble | None:
        """A copy of the trees that a challenger on trial begins with."""
        if base and stream.can_regrow:
            kept = base.copy()
            refresh.decay(kept, 2**-stream.age)
            return kept
        n_base = base.n_rounds if base else 0
        n_own, most_bytes = rival.n_rounds - n_base, self._model_bytes(stream)
        used = max(
            n_own / defaults.most_rounds(self.settings), tree_bytes(rival.trees) / most_bytes
        )
        if used > KEPT_SHARES[0]:
            n_own = min(n_own, defaults.most_rounds(self.settings))
            n_own = int(n_own * KEPT_SHARES[stream.n_regrowths % len(KEPT_SHARES)])
        kept = rival.first_rounds(n_base + n_own).copy()
        kept.extent = rival.extent
        return kept if kept.trees else None

    def _within(self, most_bytes: float) -> Settings:
        """The settings, with smaller trees if the rounds would not otherwise fit in memory."""
        settings, n_rounds = self.settings, self.settings.n_estimators
        # Corrections may come while a challenger grows, and must not change it.
        model = self.model.first_rounds(max(0, self.model.n_rounds - self.n_added))
        if n_rounds == "auto":
            n_rounds = max(FEWEST_ROUNDS, model.n_rounds)
        n_leaves = max(FEWEST_LEAVES, int((most_bytes / n_rounds - TREE_BYTES) / self._leaf_bytes))
        largest = max((tree.n_leaves for tree in model.trees), default=0)
        is_tight = 2 * tree_bytes(model.trees) > most_bytes and 2 * largest > n_leaves
        if not (is_tight or n_leaves < 8 * FEWEST_LEAVES):
            return settings
        return replace(settings, max_leaf_nodes=min(settings.max_leaf_nodes or n_leaves, n_leaves))

    def _own_rounds(self, model: Ensemble) -> int:
        return model.n_rounds - (self.base.n_rounds if self.base else 0)

    def state(self) -> dict[str, Any]:
        base = self.base and ensemble_state(self.base)
        values = copy.deepcopy({"automatic": self.automatic, "chosen": self.chosen})
        return {
            "base": base,
            "age": self.age,
            "n_added": self.n_added,
            **self.search._asdict(),
            **values,
        }

    def restored(self, state: Any, model: Ensemble, n_levels: np.ndarray) -> Self:
        twin = self._with(
            model=model,
            base=None if state["base"] is None else load_ensemble(state["base"], len(n_levels)),
            automatic=checked(state, "automatic", dict),
            chosen=checked(state, "chosen", dict),
            n_added=checked_int(state, "n_added"),
            age=checked_float(state, "age", 0, 2**63),
            search=refresh.LineSearch(*(checked_float(state, key, 0) for key in ("gain", "cost"))),
        )
        require(twin.base is None or twin.base.trees, "the fitted trees are missing")
        _require_boosted(model, twin.loss)
        _require_boosted(twin.base or model, twin.loss)
        return twin


def _with_corrections(
    regrower: Regrower,
    model: Ensemble,
    parts: Sequence[tuple[Part, float | None]],
    most_rounds: int,
) -> Generator[int, None, Ensemble]:
    """A model that shares its trees, with rounds for each part and its rows' share in turn."""
    model, most_rounds = model.with_trees(model.trees), most_rounds + model.n_rounds
    for number, (part, rows_share) in enumerate(parts):
        n_left = len(parts) - number
        n_rounds = math.ceil((most_rounds - model.n_rounds) / n_left)
        later = (*(part.rows for part, _ in parts[number + 1 :]), *regrower.later)
        within = replace(regrower, most_bytes=regrower.most_bytes / len(parts), later=later)
        model.trees += yield from within.correction(model, part, n_rounds, rows_share)
    return model


def _require_boosted(model: Ensemble, loss: Loss) -> None:
    fits = (model.link, model.n_outputs) == (loss.link, loss.n_outputs)
    require(fits and not model.is_averaged, "its trees are not its loss's")


def _weight(model: Ensemble) -> float:
    """Of the rows that it has learnt."""
    return float(model.trees[0].array("weight")[0])


def _retimed(model: Ensemble, retiming: Retiming, has_levels: bool) -> Ensemble:
    sources, trees = retiming.raw_sources, []
    for of_round in (model.trees[place] for place in model.rounds):
        if len(of_round) == 1:
            trees.append(rebuilt(of_round[0], value=of_round[0].array("value").take(sources, 1)))
            continue
        for output, source in enumerate(sources):
            trees.append(of_round[source].copy())
            trees[-1].first_output = output
    baseline = retiming.of_baseline(model.baseline, has_levels)
    return Ensemble(baseline, model.link, trees, extent=model.extent)


def _with_classes(model: Ensemble, codes: np.ndarray, loss: Loss) -> Ensemble:
    """A model that gives the new classes next to no chance. `codes` numbers the old ones."""
    n_outputs, start = loss.n_outputs, math.log(NEW_CLASS_SHARE)
    if loss.link == LOGIT:  # there was one class, and so nothing to learn
        return Ensemble(-start if codes[0] else start, loss.link)
    old = np.append(0, model.baseline) if model.link == LOGIT else model.baseline
    baseline = np.full(n_outputs, old.max() + start)
    baseline[codes], outputs = old, codes[-model.n_outputs :]
    trees: list[Tree] = []
    for of_round in (model.trees[place] for place in model.rounds):
        if len(of_round) == 1:
            trees.append(widened(of_round[0], outputs, n_outputs))
            continue
        weight = of_round[0].array("weight")[:1]
        by_output = [rebuilt(Tree(1), weight=weight) for _ in range(n_outputs)]
        for output, tree in zip(outputs, of_round, strict=True):
            by_output[output] = tree.copy()
        for output, tree in enumerate(by_output):
            tree.first_output = output
        trees += by_output
    return Ensemble(baseline, loss.link, trees, extent=model.extent)
