"""Boosting by brute force, in floats and without bins, and small tables to run it on."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from scipy.special import expit, softmax

# What makes a fit plain: nothing drawn at random, and nothing left to "auto".
PLAIN = {
    "n_estimators": 3, "learning_rate": 0.5, "max_depth": 3, "min_samples_leaf": 5,
    "max_features": 1.0, "max_bins": 255, "subsample": 1.0, "l2_regularization": 0.0,
    "min_child_weight": 1e-3, "early_stopping": False,
}  # fmt: skip


def small_table(n_rows=240, seed=0):
    """Whole numbers, a column with gaps and a column of mostly zeros; and a noisy signal."""
    rng = np.random.default_rng(seed)
    X = rng.integers(-4, 5, (n_rows, 4)).astype(float)
    X[rng.random(n_rows) < 0.2, 1] = np.nan
    X[rng.random(n_rows) < 0.8, 2] = 0
    signal = np.sin(X[:, 0]) + np.nan_to_num(X[:, 1], nan=-3) * 0.3 + X[:, 2] * 0.6
    return X, signal + (X[:, 3] > 0) * X[:, 0] * 0.3 + rng.normal(0, 0.5, n_rows)


def classes_of(signal, n_classes):
    return np.searchsorted(np.quantile(signal, np.arange(1, n_classes) / n_classes), signal)


def quantile(values, weight, share):
    order = np.argsort(values)
    below = np.cumsum(weight[order])
    sides = [np.searchsorted(below, share * below[-1], side) for side in ("left", "right")]
    return values[order][sides].mean()


@dataclass
class Node:
    rows: np.ndarray
    value: np.ndarray
    depth: int = 0
    bounds: tuple = (-np.inf, np.inf)
    gain: float = 0.0
    children: list = field(default_factory=list)

    def leaves(self):
        return [leaf for child in self.children for leaf in child.leaves()] or [self]

    def prune(self):
        worth = self.gain + sum(child.prune() for child in self.children) if self.children else 0
        if worth <= 0:
            self.children = []
        return max(worth, 0)


class BruteForce:
    """Takes an estimator's parameters. `raw` ends as the raw scores of the training rows."""

    def __init__(self, estimator, X, y, weight=None):
        vars(self).update({"quantile": None} | estimator.get_params())
        self.X, self.w = X, np.ones(len(X)) if weight is None else weight
        self.y = y.reshape(len(X), -1)
        if self.loss == "log_loss" and y.max() > 1:
            self.y = np.eye(y.max() + 1)[y]
        self.share = {"absolute_error": 0.5, "quantile": self.quantile}.get(self.loss)
        self.raw = np.tile(self.baseline(), (len(X), 1))
        outputs = np.arange(self.y.shape[1])
        groups = outputs[:, None] if self.multiclass_strategy == "tree_per_class" else [outputs]
        self.n_leaves = []
        for _ in range(self.n_estimators):
            before = self.raw.copy()
            for self.outputs in groups:
                self.grow(before)

    def baseline(self):
        if self.share:
            return np.array([quantile(y, self.w, self.share) for y in self.y.T])
        means = np.average(self.y, axis=0, weights=self.w)
        if self.loss == "log_loss":
            return np.log(means) - (np.log(1 - means) if len(means) == 1 else np.log(means).mean())
        return means if self.loss == "squared_error" else np.log(means)

    def derive(self, raw):
        y, h = self.y, np.ones_like(raw)
        if self.share:
            g = (y != raw) * ((y < raw) - self.share) * (1 + (self.loss == "absolute_error"))
        elif self.loss == "log_loss":
            p = expit(raw) if raw.shape[1] == 1 else softmax(raw, axis=1)
            g, h = p - y, p * (1 - p)
        elif self.loss == "poisson":
            g, h = np.exp(raw) - y, np.exp(raw)
        elif self.loss == "gamma":
            g, h = 1 - y * np.exp(-raw), y * np.exp(-raw)
        else:
            g = raw - y
        eye = np.eye(raw.shape[1])
        H = h[:, :, None] * eye
        if self.multiclass_strategy == "full_hessian":
            H -= p[:, :, None] * p[:, None, :] * (1 - eye)
        self.g = (g * self.w[:, None])[:, self.outputs]
        self.H = (H * self.w[:, None, None])[:, self.outputs][:, :, self.outputs]
        self.residuals = (y - raw)[:, self.outputs]

    def base(self, node):
        return node.value * (self.growing == "layer_by_layer" and node.depth > 0)

    def solve(self, rows, node):
        """The value and the score of some of a node's rows."""
        G, H = self.g[rows].sum(axis=0), self.H[rows].sum(axis=0)
        T = np.sign(G) * np.maximum(abs(G) - self.l1_regularization, 0)
        H = H + self.l2_regularization * np.eye(len(G))
        base = self.base(node)
        value = np.clip(base - self.learning_rate * np.linalg.solve(H, T), *node.bounds)
        step = (value - base) / self.learning_rate
        return value, -(2 * T @ step + step @ H @ step)

    def masks(self):
        for column, x in enumerate(self.X.T):
            values = np.unique(x[~np.isnan(x)])
            if isinstance(self.categorical_features, list) and column in self.categorical_features:
                sizes = [1] if len(values) <= 4 else range(1, len(values))
                yield from ((column, np.isin(x, s)) for n in sizes for s in combinations(values, n))
                continue
            yield from ((column, x <= value) for value in values)
            yield from ((column, ~(x > value)) for value in values if np.isnan(x).any())

    def attempt(self, node, column, mask):
        """The gain and the children of a split; None if it is not allowed."""
        sides = node.rows[mask[node.rows]], node.rows[~mask[node.rows]]
        if min(map(len, sides)) < self.min_samples_leaf:
            return None
        if min(np.trace(self.H[rows].sum(axis=0)) for rows in sides) < self.min_child_weight:
            return None
        (low, left), (high, right) = (self.solve(rows, node) for rows in sides)
        direction = self.monotonic_cst[column] if self.monotonic_cst else 0
        if direction * (high[0] - low[0]) < 0:
            return None
        middle = (low[0] + high[0]) / 2
        bounds = [(node.bounds[0], middle), (middle, node.bounds[1])][:: direction or 1]
        children = [
            Node(rows, value, node.depth + 1, limits if direction else node.bounds)
            for rows, value, limits in zip(sides, (low, high), bounds, strict=True)
        ]
        return left + right - self.solve(node.rows, node)[1] - self.min_split_gain, children

    def best(self, nodes):
        """The total gain and the splits of the best mask that the nodes can share."""
        best = -np.inf if self.pruning == "post" else 1e-9, []
        for column, mask in self.masks():
            found = [(node, *s) for node in nodes if (s := self.attempt(node, column, mask))]
            if found and (gain := sum(split[1] for split in found)) > best[0] + 1e-9:
                best = gain, found
        return best

    def refit(self, leaves, base):
        for leaf in leaves:
            columns = self.residuals[leaf.rows].T
            steps = [quantile(column, self.w[leaf.rows], self.share) for column in columns]
            leaf.value = base + self.learning_rate * np.array(steps)

    def added(self, root):
        raw = self.raw.copy()
        for leaf in root.leaves():
            raw[np.ix_(leaf.rows, self.outputs)] += leaf.value
        return raw

    def grow(self, before):
        layerwise, oblivious = self.growing == "layer_by_layer", self.tree_shape == "oblivious"
        self.derive(self.raw if layerwise else before)
        root = Node(np.arange(len(self.X)), np.zeros(len(self.outputs)))
        root.value = self.solve(root.rows, root)[0]
        if self.share:
            self.refit([root], 0)
        new, ripe, layers = [root], [], []
        while True:
            new = [node for node in new if node.depth != self.max_depth]
            found = map(self.best, [new] if oblivious else [[node] for node in new])
            ripe = sorted([*ripe, *(f for f in found if f[1])], key=lambda f: -f[0])
            room = (self.max_leaf_nodes or len(self.X)) - len(root.leaves())
            n = min(room, len(ripe) if layerwise else 1)
            splits, ripe = [split for _, group in ripe[:n] for split in group], ripe[n:]
            if not 0 < len(splits) <= room:
                break
            for node, node.gain, node.children in splits:
                if self.share and layerwise:
                    self.refit(node.children, self.base(node))
            layers.append([node for node, _, _ in splits])
            new = [child for node in layers[-1] for child in node.children]
            if layerwise:
                self.derive(self.added(root))
        if self.pruning == "post" and not oblivious:
            root.prune()
        while self.pruning == "post" and oblivious and layers:
            if sum(node.gain for node in layers[-1]) > 0:
                break
            for node in layers.pop():
                node.children = []
        if self.share and not layerwise:
            self.refit(root.leaves(), 0)
        self.raw = self.added(root)
        self.n_leaves.append(len(root.leaves()))
