"""The values that the exports' options may take."""

import math
from numbers import Real

from fastforest._estimator.checks import BOOLEAN, NONE, Choices, Kind, check_parameter, integer_from, one_of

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


def check_options(**options: object) -> None:
    """Raise a ValueError for an invalid option. Those that the table lacks are switches."""
    for name, value in options.items():
        check_parameter(name, value, {name: _OPTIONS.get(name, (BOOLEAN,))})
