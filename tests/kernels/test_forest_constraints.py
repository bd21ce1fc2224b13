from dataclasses import replace

import numpy as np
import pytest
from support import forests

from skforest._forest.grower import ForestGrower, empty_trees, tree_seeds
from skforest._forest.settings import ForestSettings
from skforest._kernels.forest.constraints import make_monotone


@pytest.mark.parametrize("n_classes", [0, 2])
def test_each_value_is_clipped_to_those_of_its_monotone_ancestors(n_classes):
    batch, settings = forests.mixed_batch(500, n_classes), ForestSettings(1)
    shape = forests.shape_for(batch, n_classes, settings)
    grower = ForestGrower.of(empty_trees(1, 2, 1), tree_seeds(0, 1), settings, shape)
    rules, directions = settings.rules(shape, 500), np.array([-1, 1, 0, 0, 0], np.int8)
    grower.learn(batch, rules, 1)
    tree, output = grower.trees[0], int(n_classes > 0)
    nodes = tree.arrays()
    values, bounds = nodes["value"][:, output].copy(), {0: [-np.inf, np.inf]}
    for node, left in enumerate(nodes["left"]):
        values[node] = np.clip(values[node], *bounds[node])
        if left:
            bounds[left], bounds[left + 1] = list(bounds[node]), list(bounds[node])
            direction = directions[nodes["feature"][node]] * (nodes["threshold"][node] < np.inf)
            if direction:
                low, high = (left, left + 1)[::direction]
                bounds[low][1] = bounds[high][0] = values[node]
    assert (values != nodes["value"][:, output]).any()

    make_monotone(tree, replace(rules, directions=directions))
    np.testing.assert_array_equal(tree.array("value")[:, output], values)
    other = 1 - values if n_classes else nodes["value"][:, 1]
    np.testing.assert_array_equal(tree.array("value")[:, 1 - output], other)
