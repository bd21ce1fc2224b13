import pytest
from support.estimators import Subject


@pytest.fixture(params=["RandomForestRegressor", "BoostedTreesClassifier"])
def new(request):
    """A maker of small models, for each family and for each kind of target."""
    subject = Subject(request.param)
    size = {"n_estimators": 40, "learning_rate": 0.2, "max_depth": 4} if subject.boosts else {}
    return lambda **given: subject.new(**{"n_estimators": 12, "n_jobs": 1, **size, **given})
