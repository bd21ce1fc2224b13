import numpy as np
import pytest

from skforest import RandomForestClassifier, RandomForestRegressor


@pytest.mark.parametrize("forest", [RandomForestRegressor, RandomForestClassifier])
def test_walking_a_trees_arrays_gives_its_predictions(forest):
    rng = np.random.default_rng(0)
    X = rng.random((100, 3))
    y = (3 * X[:, 0] + X[:, 1]).astype(int)
    X[::7, 0] = np.nan
    model = forest(2, random_state=0).fit(X, y)
    tree = model.estimators_[1]
    nodes, leaves, depths = tree.tree_, [], []
    for row in X:
        node = depth = 0
        while nodes.children_left[node] != -1:
            x = row[nodes.feature[node]]
            is_left = nodes.missing_go_to_left[node] if np.isnan(x) else x <= nodes.threshold[node]
            node, depth = (
                (nodes.children_left if is_left else nodes.children_right)[node],
                depth + 1,
            )
        leaves.append(node)
        depths.append(depth)
    outputs = tree.predict_proba(X) if hasattr(tree, "classes_") else tree.predict(X)[:, None]
    np.testing.assert_allclose(nodes.value[leaves, 0], outputs)
    assert tree.get_depth() == nodes.max_depth == max(depths)
    assert tree.get_n_leaves() == nodes.n_leaves == len(set(leaves))
    assert not hasattr(model, "tree_")
