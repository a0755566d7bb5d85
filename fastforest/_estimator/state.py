"""Everything that `fit` learns."""

from dataclasses import dataclass

from fastforest._engine.predictor import Ensemble
from fastforest._input.schema import Schema
from fastforest._input.targets import Labels
from fastforest._model.bagging import OutOfBag, Sampling


@dataclass(frozen=True)
class FittedState:
    """An estimator's whole fitted state, from which every fitted attribute is read.

    `fit` assigns it in one step at its end, so a fit that fails leaves the earlier model as it was.

    Attributes
    ----------
    schema : Schema
        The training table's columns.
    classes : ndarray or None
        The sorted labels. None in regression.
    ensemble : Ensemble
        The trees: just one for a lone tree.
    max_features : int
        How many columns a node drew.
    sampling : Sampling or None
        How the trees drew their rows. None for a lone tree.
    out_of_bag : OutOfBag or None
        The out-of-bag estimate, if one was asked for.
    """

    schema: Schema
    classes: Labels | None
    ensemble: Ensemble
    max_features: int
    sampling: Sampling | None = None
    out_of_bag: OutOfBag | None = None
