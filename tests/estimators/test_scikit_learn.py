"""The estimators, inside scikit-learn's checks and tools."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import PartialDependenceDisplay, permutation_importance
from sklearn.metrics import make_scorer, mean_squared_error
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from support.estimators import NAMES, Subject, accuracy, outputs, plain_rule

X, _ = plain_rule(400)
FRAME = pd.DataFrame(
    {
        "size": X[:, 0],
        "colour": pd.Categorical(np.array(["red", "green", "blue"])[X[:, 1].astype(int) % 3]),
        "noise": np.where(X[:, 2] == 0, np.nan, X[:, 2]),
        "shop": np.where(X[:, 3] > 4, "north", "south"),
    }
)
y = ((FRAME["size"] > 6) | (FRAME["colour"] == "red")).to_numpy(int)
WEIGHTS_ARE_NOT_REPEATS = (
    "Rows are drawn at random and counted for min_samples_leaf, so a weight of 2 is not the "
    "same as two rows. scikit-learn's forests and boosting fail this check too."
)


def expected_failures(estimator):
    return {
        f"check_sample_weight_equivalence_on_{form}_data": WEIGHTS_ARE_NOT_REPEATS
        for form in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore:All the rows are ranked")
@estimator_checks.parametrize_with_checks(
    [Subject(name).new() for name in [*NAMES, "BoostedTreesRanker"]],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_checks_pass(estimator, check):
    check(estimator)


def test_scikit_learns_check_of_column_names_passes(fitter):
    estimator_checks.check_dataframe_column_names_consistency(fitter.name, fitter.new())


def test_every_parameter_refuses_nonsense_by_name(subject):
    for name in subject.new().get_params():
        for nonsense in (object(), "nonsense", -7.5):
            with pytest.raises(ValueError, match=name):
                subject.trained(FRAME, y, **{name: nonsense})


def test_a_search_over_a_pipeline_routes_weights_to_the_trees(fitter):
    lies = np.arange(len(y)) % 5 < 3
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        prepare = ColumnTransformer([("scale", scaler, ["size"])], remainder="passthrough")
        trees = fitter.new().set_fit_request(sample_weight=True)
        scorer = make_scorer(mean_squared_error, greater_is_better=False)
        search = GridSearchCV(
            Pipeline([("prepare", prepare), ("trees", trees)]),
            {"trees__max_depth": [1, 6]},
            scoring=scorer.set_score_request(sample_weight=True),
            cv=2,
        )
        search.fit(FRAME, np.where(lies, 1 - y, y), sample_weight=np.where(lies, 0, 1.0))
        assert accuracy(search, FRAME, y) > 0.97


def test_permutation_importance_and_selection_find_the_columns_that_matter(fitter):
    model = fitter.trained(FRAME, y)
    found = permutation_importance(model, FRAME, y, n_repeats=2, random_state=0)
    assert set(np.argsort(found.importances_mean)[-2:]) == {0, 1}
    selector = SelectFromModel(fitter.new()).set_output(transform="pandas").fit(FRAME, y)
    assert list(selector.transform(FRAME)) == ["size", "colour"]


def test_partial_dependence_shows_numbers_and_levels(fitter):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    display = PartialDependenceDisplay.from_estimator(
        fitter.trained(FRAME, y),
        FRAME,
        ["size", "colour"],
        categorical_features=["colour", "shop"],
        ax=figure.subplots(1, 2),
    )
    size, colour = display.pd_results
    assert size.average[0, -1] > size.average[0, 0] + 0.4
    assert colour.grid_values[0][colour.average.argmax()] == "red"


@pytest.mark.parametrize("name", NAMES[::2])
def test_a_classifier_can_be_calibrated(name):
    calibrated = CalibratedClassifierCV(Subject(name).new(), cv=2).fit(FRAME, y)
    assert_allclose(outputs(calibrated, FRAME), y, atol=0.3)


@pytest.mark.parametrize(
    ("stacking", "names"), [(StackingClassifier, NAMES[::2]), (StackingRegressor, NAMES[1::2])]
)
def test_the_families_can_be_stacked(stacking, names):
    stack = stacking([(name, Subject(name).new()) for name in names], cv=2)
    assert accuracy(stack.fit(FRAME, y), FRAME, y) > 0.97


@pytest.mark.parametrize("resource", ["n_samples", "n_estimators"])
def test_a_halving_search_rejects_a_crippled_model(fitter, resource):
    least, most = (100, 400) if resource == "n_samples" else (4, 12)
    search = HalvingGridSearchCV(
        fitter.new(),
        {"min_samples_leaf": [2, 150, 180]},
        resource=resource,
        min_resources=least,
        max_resources=most,
        cv=KFold(2),
        random_state=0,
    )
    assert search.fit(FRAME, y).best_params_["min_samples_leaf"] == 2


def test_a_clone_has_the_parameters_and_nothing_learnt(subject):
    assert vars(clone(subject.trained(FRAME, y))) == vars(subject.new())


def test_a_second_fit_forgets_the_first(subject):
    model = subject.trained(FRAME, y).fit(X, 1 - y)
    fresh = subject.new().fit(X, 1 - y)
    assert vars(model).keys() == vars(fresh).keys()
    assert_allclose(outputs(model, X), outputs(fresh, X), rtol=0)
