"""Histogram boosting: the interface of scikit-learn's HistGradientBoosting, on the same loop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from fastforest._engine.data.specs import Target
from fastforest._estimator.checks import check_parameter, is_function
from fastforest._input.schema import Schema
from fastforest._input.targets.values import MAX_TARGET
from fastforest._input.targets.weights import ClassWeight
from fastforest._learners.cart.parameters import CategoricalFeatures, Constraints, RandomStateLike
from fastforest._learners.gradient_boosting.base import (
    Boosted,
    BoostedClassifier,
    BoostedRegressor,
)
from fastforest._learners.gradient_boosting.loop import Settings
from fastforest._learners.gradient_boosting.losses import (
    CUSTOM,
    Floats,
    Loss,
    Stack,
    WeightedTarget,
    make_loss,
    usual_loss,
)
from fastforest._learners.gradient_boosting.parameters import (
    HIST_CLASSIFIER_CHOICES,
    HIST_DESCRIPTIONS,
    HIST_REGRESSOR_CHOICES,
    OWN_LOSS,
    InteractionConstraints,
    loss_name,
    read_interactions,
    with_keyword_hints,
)

# early_stopping="auto" holds out rows of a table larger than this.
LARGE_TABLE_ROWS = 10_000
HIST_GROWTH_PARAMETERS = (
    "max_depth",
    "max_leaf_nodes",
    "min_samples_leaf",
    "max_features",
    "monotonic_cst",
    "categorical_features",
    "n_jobs",
)


class BaseHistBoosting(Boosted):
    """What the classifier and the regressor share."""

    _limit_name = "max_iter"
    _descriptions = HIST_DESCRIPTIONS
    _growth_parameters = HIST_GROWTH_PARAMETERS
    max_features: float
    colsample_bytree: float
    l1_regularization: float
    min_child_weight: float | None
    min_split_gain: float
    interaction_cst: InteractionConstraints
    early_stopping: bool | str
    scoring: Any

    def _draw_seed(self) -> int:
        # With this draw, the rows that are held out are scikit-learn's.
        return int(check_random_state(self.random_state).randint(2**32 - 1, dtype=np.uint64))

    def _stops_early(self, target: Target, has_validation: bool) -> bool:
        if self.early_stopping != "auto" or has_validation:
            return bool(self.early_stopping)
        y = target.values[slice(None) if target.weights is None else target.weights > 0, 0]
        if len(y) <= LARGE_TABLE_ROWS or not (target.n_classes and self.validation_fraction):
            return len(y) > LARGE_TABLE_ROWS
        # Many scorers fail unless every class is among the held-out rows.
        share = self.validation_fraction / (len(y) if self.validation_fraction >= 1 else 1)
        return self.scoring == "loss" or bool(share * np.unique(y, return_counts=True)[1].min() >= 1)

    def _loss_for(self, target: Target) -> Loss:
        name, n_classes = loss_name(self.loss), sum(target.n_classes)
        if name == CUSTOM and not is_function(self.loss):
            raise ValueError(
                "loss is 'custom', since a model file holds no function. Set loss to yours again."
            )
        standard = usual_loss(n_classes) if name == CUSTOM else name
        loss, *others = (self._make_loss(standard, n_classes) for _ in target.values.T)
        if others and isinstance(loss, Stack):
            raise ValueError("y has several outputs, and quantile is a list. Fit a model for each output.")
        loss = Stack([loss, *others], shares_target=False) if others else loss
        return CustomLoss(self.loss, loss) if name == CUSTOM else loss

    def _make_loss(self, name: str, n_classes: int) -> Loss:
        return make_loss(name, n_classes, n_threads=self._n_threads)

    def _settings(self, schema: Schema, target: Target, is_scored: bool) -> Settings:
        rules = replace(
            self._template._tree_rules(schema, target, in_ensemble=True),
            criterion="gradients",
            max_features=math.ceil(self.max_features * schema.n_columns),
            drawn_share=float(self.max_features),
            tree_share=float(self.colsample_bytree),
            interactions=read_interactions(self.interaction_cst, schema),
            l1_regularization=float(self.l1_regularization),
            l2_regularization=float(self.l2_regularization),
            min_gain=float(self.min_split_gain),
        )
        return Settings(
            rules,
            self.max_bins,
            float(self.subsample),
            self._n_threads,
            min_hessian=None if self.min_child_weight is None else float(self.min_child_weight),
            needs_loss=is_scored or bool(self.verbose),
        )

    @property
    def n_iter_(self) -> int:
        """The number of rounds that were kept. Early stopping can leave it below `max_iter`."""
        return len(self)

    @property
    def do_early_stopping_(self) -> bool:
        """Whether the fit could stop early."""
        return self._fitted.history.is_enabled

    @property
    def train_score_(self) -> NDArray[np.float64]:
        """The training rows' score before any round and after each, under early stopping or with `X_val`."""
        return np.array(self._fitted.history.train, np.float64)

    @property
    def validation_score_(self) -> NDArray[np.float64]:
        """The held-out rows' score before any round and after each. Empty if none were held out."""
        return np.array(self._fitted.history.validation, np.float64)

    def get_metadata_routing(self) -> Any:
        """Return the metadata requests. Where scikit-learn can request by default, they include `X_val`."""
        requests = super().get_metadata_routing()
        if hasattr(requests.fit, "add_auto_request"):  # From scikit-learn 1.10.
            requests.fit.add_auto_request("X_val", "y_val", "sample_weight_val")
        return requests


class HistGradientBoostingClassifier(BaseHistBoosting, BoostedClassifier):
    """Gradient boosting for large tables: Newton steps, on trees grown best first from binned columns.

    {parameters}

    {attributes}

    Examples
    --------
    >>> from fastforest import HistGradientBoostingClassifier
    >>> X, y = [[row] for row in range(100)], ["low"] * 50 + ["high"] * 50
    >>> HistGradientBoostingClassifier().fit(X, y).predict([[10], [90]]).tolist()
    ['low', 'high']
    """

    _flattens_stages = True
    _choices = HIST_CLASSIFIER_CHOICES
    _descriptions = f"""
    loss : 'log_loss' or callable
        What is minimised. {OWN_LOSS} There y holds indices into `classes_`, and the scores give probabilities
        as the log loss's do.
    """

    @with_keyword_hints
    def __init__(
        self,
        loss: Any = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: float = 20,
        l2_regularization: float = 0.0,
        l1_regularization: float = 0.0,
        min_child_weight: float | None = None,
        min_split_gain: float = 0.0,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        max_features: float = 1.0,
        max_bins: int | None = 255,
        categorical_features: CategoricalFeatures = "from_dtype",
        monotonic_cst: Constraints = None,
        interaction_cst: InteractionConstraints = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: str | Callable[..., float] | None = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: RandomStateLike = None,
        class_weight: ClassWeight | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())


class HistGradientBoostingRegressor(BaseHistBoosting, BoostedRegressor):
    """Gradient boosting for large tables: Newton steps, on trees grown best first from binned columns.

    {parameters}

    {attributes}

    Examples
    --------
    >>> from fastforest import HistGradientBoostingRegressor
    >>> X, y = [[row] for row in range(100)], [10] * 50 + [20] * 50
    >>> HistGradientBoostingRegressor().fit(X, y).predict([[10], [90]]).round(2).tolist()
    [10.0, 20.0]
    """

    quantile: Any
    power: float

    _several_outputs = True
    _choices = HIST_REGRESSOR_CHOICES
    _descriptions = f"""
    loss : {{{HIST_REGRESSOR_CHOICES["loss"][0].words}}} or callable
        What is minimised. 'absolute_error' aims at the median, and 'quantile' at `quantile`. 'huber' is
        squared for small errors and absolute for large ones. 'poisson', 'gamma' and 'tweedie' predict a
        positive mean: of counts and rates, of amounts above zero, and of amounts that are often zero.
        {OWN_LOSS} `predict` then gives the score itself.
    """

    @with_keyword_hints
    def __init__(
        self,
        loss: Any = "squared_error",
        *,
        quantile: float | Sequence[float] | None = None,
        power: float = 1.5,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: float = 20,
        l2_regularization: float = 0.0,
        l1_regularization: float = 0.0,
        min_child_weight: float | None = None,
        min_split_gain: float = 0.0,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        max_features: float = 1.0,
        max_bins: int | None = 255,
        categorical_features: CategoricalFeatures = "from_dtype",
        monotonic_cst: Constraints = None,
        interaction_cst: InteractionConstraints = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: str | Callable[..., float] | None = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _make_loss(self, name: str, n_classes: int) -> Loss:
        if np.ndim(self.quantile) and self.loss != "quantile":
            raise ValueError(f"quantile is a list, which needs loss='quantile', but loss is {self.loss!r}.")
        parameter = {"quantile": "quantile", "huber": "quantile", "tweedie": "power"}.get(name)
        # One of scikit-learn's loss objects has its own value.
        value = parameter and getattr(getattr(self.loss, "closs", self), parameter)
        if name == "quantile" and value is None:
            raise ValueError("loss='quantile' needs a quantile. Set it, as in quantile=0.9.")
        if parameter is None or value is None:
            return super()._make_loss(name, n_classes)
        check_parameter(parameter, value, self._choices)
        if not np.ndim(value):
            return make_loss(name, n_classes, float(value))
        return Stack([make_loss(name, n_classes, float(level)) for level in value], shares_target=True)


class CustomLoss(Loss):
    """The loss of ``function(y, score)``. `standard` is the task's usual one, whose link and width it has."""

    name = CUSTOM
    is_curved = True

    def __init__(self, function: Callable[..., Any], standard: Loss) -> None:
        self.function, self.standard = function, standard
        self.task, self.link, self.width = standard.task, standard.link, standard.width
        # For each set of rows: its last scores, its residuals there, and its loss.
        self._paths: dict[int, tuple[Floats, Floats, float]] = {}

    def differentiate(self, truth: WeightedTarget, scores: Floats, out: Floats, needs_loss: bool) -> float:
        """Return as the loss its change since the first call: the gradients' integral, by trapezoids."""
        score = scores[0].copy() if self.width == 1 else scores.T.copy()
        returned = self.function(truth.y.T.copy(), score)
        if not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise ValueError("loss(y, score) must return two arrays: the gradients and the Hessians.")
        residuals = np.negative(_checked(returned[0], "gradients", score.shape).T, out=out[..., 0])
        out[..., 1] = _checked(returned[1], "Hessians", score.shape).T
        residuals[list(self.idle)] = 0
        if not needs_loss:
            return math.nan
        earlier, slopes, loss = self._paths.get(id(truth), (scores, residuals, 0.0))
        loss += truth.mean(((earlier - scores) * (slopes + residuals)).sum(axis=0)) / 2
        self._paths[id(truth)] = scores.copy(), residuals.copy(), loss
        return loss

    def baseline(self, truth: WeightedTarget, offsets: Floats | None = None) -> Floats:
        if self.task == "multiclass":
            return self.standard.baseline(truth, offsets)
        return self._zero_of_gradient(truth, np.zeros((self.width, 1)) if offsets is None else offsets)


def _checked(given: Any, name: str, shape: tuple[int, ...]) -> Floats:
    values = np.asarray(given, np.float64)
    if values.shape != shape and (values.ndim or name == "gradients"):
        raise ValueError(f"loss(y, score) returned {name} of shape {values.shape}, but score has {shape}.")
    if not np.abs(values).max() <= MAX_TARGET:
        wrong = values.flat[np.abs(values).argmax()]
        raise ValueError(
            f"loss(y, score) returned {name} that hold {wrong}. They must be finite, and under 1e100."
        )
    return values
