"""Held-out loss: at the defaults, with derived columns, of intervals and of the other losses."""

import json
import zlib
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier, LGBMRanker, LGBMRegressor, early_stopping
from sklearn import metrics
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline

import skforest
from benchmarks import cost, generated, models
from benchmarks.plan import Plan, timed
from benchmarks.report import DOCS, OURS, Ratio, Row, best_peer, versions
from benchmarks.tasks import Task

STORED = "peer_losses.json"
COVERAGE = 0.9
QUANTILES = [0.1, 0.5, 0.9]
QUERY_ROWS = 20


def _over_folds(model: Any, task: Task) -> tuple[float, float]:
    """The mean held-out loss, and the mean seconds of a fit."""
    losses, seconds = [], []
    for train, test in task.folds():
        seconds.append(timed(train.fit, model)[1])
        losses.append(test.loss(model))
    return float(np.mean(losses)), float(np.mean(seconds))


def _peer_losses(plan: Plan, task: Task, peers: dict[str, Any]) -> dict[str, float]:
    """They take far longer than all else, so they are stored by table and library version."""
    path = plan.out / STORED
    stored = json.loads((path if path.exists() else DOCS / STORED).read_text())
    table = f"{task.label} {zlib.crc32(task.y.astype('<f4')):08x}"
    known = {} if plan.is_smoke else stored.setdefault(table, {})
    losses, installed = {}, versions()
    for name, model in peers.items():
        library = name.split()[0].lower()
        key = f"{name} {installed.get(library) or installed[f'{library}-cpu']}"
        if key not in known:
            known[key] = _over_folds(model, models.as_taken_by(name, task))[0]
            path.write_text(json.dumps(stored, indent=1) + "\n")
        losses[name] = known[key]
    return losses


def at_defaults(plan: Plan) -> Iterator[Row]:
    for task in plan.tables("everyday", 33_000):
        boosters, cells = models.default_boosters(task, plan), {}
        forests = models.scikit_learn_forests(task, plan, 100)
        for family, peers in [("Forest", forests), ("Boosting", boosters)]:
            loss, seconds = _over_folds(model := models.ours(family, task, plan), task)
            lowest = best_peer(_peer_losses(plan, task, peers))[1]
            cells[f"{family}'s loss"] = Ratio(loss / lowest)
        lightgbm = boosters["LightGBM"]
        cells |= {"Seconds": seconds, "Fit": Ratio(seconds / _over_folds(lightgbm, task)[1])}
        cells |= cost.in_service(plan, task, model, lightgbm)
        yield Row("At the defaults", task.label, cells)


def derived_columns(plan: Plan) -> Iterator[Row]:
    for task in islice(plan.tables("everyday", 5000), 0, None, 2):
        (train, test), plain = task.split(), models.ours("Boosting", task, plan)
        alone, loss = timed(train.fit, plain)[1], test.loss(plain)
        deriver = skforest.FeatureDeriver(n_jobs=plan.threads, random_state=0)
        derived, seconds = timed(train.fit, make_pipeline(deriver, plain))
        ratios = {"Loss": Ratio(test.loss(derived) / loss), "Time": Ratio(seconds / alone)}
        yield Row("Over boosting alone", task.label, ratios)


def _covered_and_score(bounds: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Winkler's score is the width, plus a fine for the distance by which the target is missed."""
    distance = np.abs(y - y.clip(*bounds.T))
    score = bounds[:, 1] - bounds[:, 0] + distance * 2 / (1 - COVERAGE)
    return np.mean(distance == 0), score.mean()


def intervals(plan: Plan) -> Iterator[Row]:
    for task in plan.tables("everyday", 5000):
        if task.n_classes or len(task) < plan.rows(2000):
            continue
        train, test = task.split()
        learnt, held = train.split()
        low, high = (
            learnt.fit(LGBMRegressor(objective="quantile", alpha=alpha, **models.quiet(plan)))
            for alpha in (0.5 - COVERAGE / 2, 0.5 + COVERAGE / 2)
        )
        outside = np.maximum(held.predict(low) - held.y, held.y - held.predict(high))
        margin = np.quantile(outside, COVERAGE)
        bounds = np.c_[test.predict(low) - margin, test.predict(high) + margin]
        theirs, cells = _covered_and_score(bounds, test.y)[1], {}
        for family in models.FAMILIES:
            model = train.fit(models.ours(family, task, plan, coverage=COVERAGE))
            covered, score = _covered_and_score(model.predict_interval(test.X), test.y)
            cells |= {f"{family}: covered": covered, f"{family}: score": Ratio(score / theirs)}
        yield Row("Intervals", task.label, cells)


def _lopsided(y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Squared error that counts four times where the prediction is too low."""
    slope = 1.0 + 3 * (raw < y)
    return slope * (raw - y), slope


def _contests(plan: Plan) -> Iterator[tuple[str, np.ndarray, np.ndarray, Callable[..., float]]]:
    """A name, our predictions and LightGBM's, and the loss of either."""
    task, rng = generated.mixed(plan.rows(10_000)), np.random.default_rng(0)
    (train, test), cut = task.split(), len(task.split()[0])
    X, score, options = train.X, task.y / task.y.std(), models.quiet(plan)
    ours = {"n_jobs": plan.threads, "random_state": 0, **plan.defaults}

    def regressor(y: np.ndarray, loss: Any, **parameters: Any) -> np.ndarray:
        model = skforest.BoostedTreesRegressor(loss=loss, **ours, **parameters)
        return model.fit(X, y[:cut]).predict(test.X)

    def lightgbm(y: np.ndarray, objective: Any, weight: Any = None, **given: Any) -> np.ndarray:
        options = models.quiet(plan) | {"n_estimators": plan.trees(2000), "learning_rate": 0.05}
        model, n = LGBMRegressor(objective=objective, **options, **given), cut * 4 // 5
        weight = np.ones(len(y)) if weight is None else weight
        held = {"eval_X": X[n:], "eval_y": y[n:cut], "eval_sample_weight": [weight[n:cut]]}
        stop = [early_stopping(50, verbose=False)]
        return model.fit(X[:n], y[:n], weight[:n], callbacks=stop, **held).predict(test.X)

    years = rng.uniform(0.1, 2, len(task))
    counts = rng.poisson(years * np.exp(score / 2 - 1))
    model = skforest.BoostedTreesRegressor(loss="poisson", **ours)
    model.fit(X, counts[:cut], offset=np.log(years[:cut]))
    rates = model.predict(test.X), lightgbm(counts / years, "poisson", years)
    deviance = metrics.mean_tweedie_deviance
    yield (
        "Poisson with an offset",
        *rates,
        lambda p: deviance(counts[cut:], p * years[cut:], power=1),
    )

    times = np.random.default_rng(1).weibull(1.5, len(task)) * np.exp(-score / 2)
    events, times = times < years, np.minimum(times, years)
    model = skforest.BoostedTreesSurvival(**ours).fit(X, np.column_stack([events, times])[:cut])
    risks = model.predict(test.X), lightgbm(events / times, "poisson", times)
    pairs = events[cut:, None] & (times[cut:, None] < times[cut:])
    yield "Survival", *risks, lambda risk: np.mean(1 - np.sign(risk[:, None] - risk)[pairs]) / 2

    costs = rng.gamma(2 * counts)
    pair = regressor(costs, "tweedie"), lightgbm(costs, "tweedie")
    yield "Tweedie", *pair, lambda p: deviance(costs[cut:], p, power=1.5)

    spoilt = score + 50 * (rng.random(len(task)) < 0.03)
    pair = regressor(spoilt, "huber"), lightgbm(spoilt, "huber")
    yield "Huber, with 3% outliers", *pair, lambda p: np.mean(np.square(p - score[cut:]))

    theirs = np.column_stack([lightgbm(score, "quantile", alpha=q) for q in QUANTILES])
    pair, truth = (regressor(score, "quantile", quantile=QUANTILES), theirs), score[cut:, None]
    yield (
        "Three quantiles",
        *pair,
        lambda p: np.mean((truth - p) * np.subtract(QUANTILES, truth < p)),
    )

    def lopsided(predicted: np.ndarray, y: np.ndarray = score[cut:]) -> float:
        return np.mean(_lopsided(y, predicted)[0] * (predicted - y))

    options |= {"n_estimators": plan.trees(300), "learning_rate": 0.05}
    theirs = LGBMRegressor(objective=_lopsided, **options).fit(X, score[:cut]).predict(test.X)
    yield "A function as the loss", regressor(score, _lopsided), theirs, lopsided

    labels = np.column_stack([score > 0, score > 1, np.abs(score) < 0.5]).astype(int)
    found = skforest.BoostedTreesClassifier(**ours).fit(X, labels[:cut]).predict_proba(test.X)
    peer = MultiOutputClassifier(LGBMClassifier(**options)).fit(X, labels[:cut])
    theirs = np.column_stack([both[:, 1] for both in peer.predict_proba(test.X)])
    yield "Three labels", found, theirs, lambda p: np.mean(np.square(p - labels[cut:]))

    grades, queries = np.digitize(score, [0, 0.7, 1.4]), np.arange(cut) // QUERY_ROWS
    found = skforest.BoostedTreesRanker(**ours).fit(X, grades[:cut], groups=queries).predict(test.X)
    peer = LGBMRanker(label_gain=[0, 1, 2, 3], **options).fit(
        X, grades[:cut], group=np.bincount(queries)
    )
    wanted = grades[cut:].reshape(-1, QUERY_ROWS)
    pair = found, peer.predict(test.X)
    yield "Ranking", *pair, lambda p: 1 - metrics.ndcg_score(wanted, p.reshape(wanted.shape))


def objectives(plan: Plan) -> Iterator[Row]:
    for name, ours, theirs, loss in _contests(plan):
        cells = {"Ratio": Ratio(loss(ours) / loss(theirs)), OURS: loss(ours)}
        yield Row("Held-out loss", name, cells | {"LightGBM": loss(theirs)})
