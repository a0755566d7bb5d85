"""What a parameter may be, read from the code, so that a new loss or criterion is tested at once."""

from fastforest import (
    AdaBoostRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from fastforest._engine.criteria import CRITERIA


def choices(learner, parameter):
    """The strings that a learner takes for a parameter."""
    names = [name for kind in learner._choices[parameter] for name in kind.names]
    assert names, f"{parameter} takes no string"
    return names


CLASS_CRITERIA, NUMBER_CRITERIA = (
    [name for name in choices(tree, "criterion") if name == CRITERIA[name].NAMES[0]]
    for tree in (DecisionTreeClassifier, DecisionTreeRegressor)
)
ALL_CRITERIA = CLASS_CRITERIA + NUMBER_CRITERIA
CLASS_LOSSES = choices(GradientBoostingClassifier, "loss")
NUMBER_LOSSES = choices(GradientBoostingRegressor, "loss")
ADABOOST_LOSSES = choices(AdaBoostRegressor, "loss")
