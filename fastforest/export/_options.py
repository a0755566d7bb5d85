"""The exports' options: the values that they may take, and the descriptions of those that are shared."""

import math
from numbers import Real

from fastforest._estimator.checks import BOOLEAN, NONE, Choices, Kind, check_parameter, integer_from, one_of
from fastforest._estimator.docs import documented_with

_COUNT, _POSITIVE = integer_from(0), integer_from(1)
_SIZE = Kind("a number above 0", lambda value: isinstance(value, Real) and 0 < float(value) < math.inf)
_OPTIONS: Choices = {
    "decimals": (_COUNT, NONE),
    "fontname": (Kind("a string", lambda value: isinstance(value, str)),),
    "fontsize": (_SIZE, NONE),
    "label": (one_of("all", "root", "none"),),
    "max_depth": (_COUNT, NONE),
    "max_levels": (_POSITIVE, NONE),
    "precision": (_COUNT, NONE),
    "spacing": (_POSITIVE,),
}
_DECIMALS = (
    "int or None",
    'The decimals of printed figures. A threshold keeps more where it needs them, and ends in "..." if any '
    "were cut. None writes every number exactly.",
)

documented_export = documented_with(
    {
        "decision_tree": ("fitted tree", "A single tree, or one of an ensemble's `estimators_`."),
        "max_depth": (
            "int",
            "The depth of the last nodes to show, where the root's is 0. Their children are drawn as "
            '"(...)".',
        ),
        "feature_names": ("sequence of str", "Names to use in place of the training table's."),
        "class_names": (
            "sequence of str or bool",
            "Names to use in place of `classes_`, in its order; with several outputs, a sequence for each. "
            "False leaves the class out.",
        ),
        "label": ("{'all', 'root', 'none'}", "Which boxes name their figures."),
        "filled": (
            "bool",
            "Whether to colour each box: by its class, and more strongly the greater that class's lead; by "
            "its value in regression; by its purity if there are several outputs.",
        ),
        "impurity": ("bool", "Whether to show each node's impurity."),
        "node_ids": ("bool", "Whether to show each node's id."),
        "proportion": ("bool", "Whether to show rows as a percentage of the root's, and classes as shares."),
        "rounded": ("bool", "Whether boxes have round corners."),
        "decimals": _DECIMALS,
        "precision": _DECIMALS,
        "max_levels": (
            "int or None",
            "The most levels that a condition spells out before it counts the rest. None spells out all.",
        ),
        "fill_colors": (
            "list of Matplotlib colours",
            "With `filled`, a colour for each class (of the first output), or one for a regression tree.",
        ),
    }
)


def check_options(**options: object) -> None:
    """Raise a ValueError for an invalid option. Those that the table lacks are switches."""
    for name, value in options.items():
        check_parameter(name, value, {name: _OPTIONS.get(name, (BOOLEAN,))})
