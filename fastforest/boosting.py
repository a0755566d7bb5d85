"""Gradient boosting."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags

from fastforest._boosting.loop import Loop
from fastforest._boosting.losses import Floats, Loss, make_loss
from fastforest._boosting.rows import Rows, by_row, divide_rows
from fastforest._boosting.start import constant_estimator, fit_initial, starting_scores
from fastforest._engine.bags import tree_seeds
from fastforest._engine.predictor import Ensemble
from fastforest._engine.ranks import RankedTable
from fastforest._engine.specs import Rules, Target
from fastforest._estimator.base import Classifier, Estimator, Regressor
from fastforest._estimator.boosting_checks import CLASSIFIER_CHOICES, REGRESSOR_CHOICES
from fastforest._estimator.checks import Choices, check_parameters
from fastforest._estimator.docs import documented
from fastforest._estimator.growth import GROWTH_PARAMETERS, CategoricalFeatures, RandomStateLike, draw_seed
from fastforest._estimator.monotonic import Constraints
from fastforest._estimator.progress import progress_bar
from fastforest._estimator.state import FittedState
from fastforest._estimator.threads import resolve_threads
from fastforest._input.labels import Labels
from fastforest._input.messages import warn
from fastforest._input.schema import Schema, TableLike
from fastforest._input.targets import check_counts
from fastforest._input.weights import ClassWeight
from fastforest._model.boosting import Boosting
from fastforest._model.importances import pooled_importances
from fastforest.tree import DecisionTreeRegressor

__all__ = ["GradientBoostingClassifier", "GradientBoostingRegressor"]

Monitor: TypeAlias = Callable[[int, Any, dict[str, Any]], object]

# The least sum of Hessians in a leaf under split_gain="newton", in mean weights of a row. It is LightGBM's.
MIN_HESSIAN = 1e-3


class BaseBoosting(Estimator):
    """What the gradient-boosted classifier and regressor share."""

    loss: str
    learning_rate: float
    n_estimators: int
    subsample: float
    init: Any
    random_state: RandomStateLike
    verbose: int
    warm_start: bool
    validation_fraction: float
    n_iter_no_change: int | None
    tol: float
    split_gain: str
    max_bins: int | None
    l2_regularization: float
    categorical_features: CategoricalFeatures

    @documented
    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        monitor: Monitor | None = None,
    ) -> Self:
        """Make the rounds. If this fails or is interrupted, a model fitted earlier stays as it was.

        {parameters}

        Returns
        -------
        self
            The fitted model.
        """
        check_parameters(self, self._choices)
        if not (monitor is None or callable(monitor)):
            raise ValueError(f"monitor is {monitor!r}, but must be a function of (i, model, variables).")
        earlier = self._state if self.warm_start else None
        n_threads = resolve_threads(self.n_jobs)
        if earlier:
            self._check_warm_start()
            schema, values = earlier.schema.extend(X, n_threads)
        else:
            schema, values = Schema.learn(X, self.categorical_features, n_threads)
        target, classes = self._read_target(y, sample_weight, values.shape[0], earlier)
        self._check_one_output(y, target)
        loop = self._open_loop(X, schema, values, target, self._boosting if earlier else None)

        def publish() -> "BaseBoosting":
            boosting, n_drawn = loop.model(), loop.rules.max_features
            return self._adopt(
                FittedState(schema, classes, Ensemble(boosting.trees), n_drawn, boosting=boosting)
            )

        before = self._state
        try:
            self._make_rounds(
                loop, lambda index: monitor is not None and monitor(index, publish(), loop.variables())
            )
            publish()
        except BaseException:
            self.__dict__.pop("_view", None)
            self._state = before
            raise
        return self

    def _check_one_output(self, y: ArrayLike, target: Target) -> None:
        if (n_outputs := target.values.shape[1]) > 1:
            raise ValueError(
                f"Boosting does not support multiple outputs, and y has {n_outputs}. Fit a model for each."
            )
        if len(getattr(y, "shape", ())) == 2:
            # The opening words are scikit-learn's, which its checks look for.
            warn(
                "A column-vector y was passed when a 1d array was expected. Flatten it.",
                DataConversionWarning,
            )

    def _check_warm_start(self) -> None:
        if self.n_estimators < self.n_estimators_:
            raise ValueError(
                f"n_estimators={self.n_estimators} is fewer than the {self.n_estimators_} rounds made. "
                "Raise it, or set warm_start=False to begin again."
            )
        if self.loss != self._boosting.loss:
            raise ValueError(
                f"loss is {self.loss!r}, but the earlier rounds had {self._boosting.loss!r}. "
                "Set it back, or set warm_start=False to begin again."
            )

    def _open_loop(
        self, X: TableLike, schema: Schema, values: Any, target: Target, earlier: Boosting | None
    ) -> Loop:
        n_threads, n_classes = resolve_threads(self.n_jobs), sum(target.n_classes)
        loss = self._make_loss(self.loss, n_classes, n_threads)
        if self.loss == "poisson":
            check_counts(target.values, target.weights, "loss")
        seed = earlier.seed if earlier else draw_seed(self.random_state)
        held_share = None if self.n_iter_no_change is None else float(self.validation_fraction)
        training, held = divide_rows(values, target, held_share, seed)
        rules = self._rules(schema, training.target, loss)
        boosting = earlier or self._begin(X, training, loss, seed)
        n_rows = values.shape[0]
        start = np.broadcast_to(starting_scores(boosting, X, n_rows, n_classes), (loss.width, n_rows))
        table = RankedTable(training.values, n_threads, False, schema.n_levels, self.max_bins)
        newton, subsample = self.split_gain == "newton", float(self.subsample)
        return Loop(
            boosting,
            start,
            training,
            held,
            table,
            loss,
            rules,
            newton=newton,
            subsample=subsample,
            n_threads=n_threads,
        )

    def _make_loss(self, name: str, n_classes: int, n_threads: int = 1) -> Loss:
        return make_loss(name, n_classes, n_threads=n_threads)

    def _member(self) -> DecisionTreeRegressor:
        names = {*GROWTH_PARAMETERS, "n_jobs"} - {"criterion"}
        return DecisionTreeRegressor(**{name: getattr(self, name) for name in names})

    def _rules(self, schema: Schema, target: Target, loss: Loss) -> Rules:
        rules = self._member()._rules(schema, target, in_ensemble=True)
        newton = self.split_gain == "newton"
        unit = 1.0 if target.weights is None else float((target.weights / len(target.weights)).sum())
        if self.loss == "poisson":  # Its Hessians are on the target's scale, and rates can be tiny.
            unit *= min(float(target.values.mean()), 1.0)
        return replace(
            rules,
            criterion="gradients" if newton or self.max_bins or self.l2_regularization else "squared_error",
            shuffle_features=rules.max_features < schema.n_columns,
            l2_regularization=float(self.l2_regularization),
            min_hessian=MIN_HESSIAN * unit if newton and loss.is_curved else 0.0,
        )

    def _begin(self, X: TableLike, training: Rows, loss: Loss, seed: int) -> Boosting:
        if self.init is None:
            return Boosting(str(self.loss), seed, loss.link(loss.best_constant(training.truth))[:, 0])
        init = "zero" if isinstance(self.init, str) else fit_initial(self.init, X, training)
        return Boosting(str(self.loss), seed, np.zeros(loss.width), init)

    def _make_rounds(self, loop: Loop, should_stop: Callable[[int], object]) -> None:
        def has_stalled() -> bool:
            return self.n_iter_no_change is not None and loop.has_stalled(
                int(self.n_iter_no_change), self.tol
            )

        first = len(loop.rounds)
        if first == self.n_estimators:
            warn(f"warm_start kept all {first} rounds and made none. Raise n_estimators for more.")
        elif has_stalled():
            warn(f"warm_start made no rounds, since the first {first} stopped early. Raise n_iter_no_change.")
            return
        with progress_bar(self.verbose, (int(self.n_estimators) - first) * loop.loss.width) as progress:
            for index in range(first, self.n_estimators):
                loop.add_round(float(self.learning_rate))
                if progress:
                    progress((index + 1 - first) * loop.loss.width)
                if should_stop(index) or has_stalled():
                    break

    @property
    def _boosting(self) -> Boosting:
        return cast("Boosting", self._fitted.boosting)

    @property
    def _loss(self) -> Loss:
        return self._make_loss(self._boosting.loss, sum(self._fitted.n_classes))

    def _scoring_inputs(self, X: TableLike) -> tuple[Floats, Any, int]:
        state, n_threads = self._fitted, resolve_threads(self.n_jobs)
        values = by_row(state.schema.encode(X, n_threads))
        return starting_scores(self._boosting, X, values.shape[0], sum(state.n_classes)), values, n_threads

    def _scores(self, X: TableLike) -> Floats:
        return self._boosting.scores(*self._scoring_inputs(X))

    def _staged_scores(self, X: TableLike) -> Iterator[Floats]:
        return self._boosting.staged_scores(*self._scoring_inputs(X))

    @property
    def n_estimators_(self) -> int:
        """The number of rounds that were made. Early stopping or a monitor can leave it below the limit."""
        return len(self._boosting.rounds)

    @property
    def n_trees_per_iteration_(self) -> int:
        """The number of trees in a round: 1, or the number of classes if that is over two."""
        return self._boosting.width

    @property
    def max_features_(self) -> int:
        """The number of columns that a node draws."""
        return self._fitted.max_features

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the gain of all splits. All zeros if no split gains anything.

        The measure is taken on the training rows, and flatters columns with many distinct values.
        """
        return pooled_importances(self._boosting.trees)

    @property
    def init_(self) -> Any:
        """The estimator that gives the scores before any tree, or 'zero'."""
        state, boosting = self._fitted, self._boosting
        if boosting.init is not None:
            return boosting.init
        return constant_estimator(boosting.baseline, self._loss, state.schema.n_columns, sum(state.n_classes))

    @property
    def train_score_(self) -> NDArray[np.float64]:
        """The weighted mean loss of each round's rows, after that round."""
        return self._boosting.history("train_loss")

    @property
    def oob_scores_(self) -> NDArray[np.float64]:
        """The weighted mean loss of the rows that each round did not draw; NaN if it took all."""
        return self._out_of_bag("oob_loss")

    @property
    def oob_improvement_(self) -> NDArray[np.float64]:
        """How far each of `oob_scores_` is below the one before. For the first, its rows' earlier loss."""
        return self._out_of_bag("oob_improvement")

    @property
    def oob_score_(self) -> float:
        """The last of `oob_scores_`."""
        return float(self.oob_scores_[-1])

    def _out_of_bag(self, field: str) -> NDArray[np.float64]:
        if np.isnan(losses := self._boosting.history(field)).all():
            raise AttributeError("No row was out of bag in this fit. Set subsample below 1.")
        return losses

    @property
    def estimators_(self) -> NDArray[np.object_]:
        """The trees as fitted regressors, with a row for each round and a column for each score.

        Their values are not yet multiplied by the learning rate. They are views, made on first use: nothing
        done to them changes the model.
        """
        return self._view

    @cached_property
    def _view(self) -> NDArray[np.object_]:
        state, trees = self._fitted, self._boosting.trees
        members = np.empty(len(trees), object)
        for index, seed in enumerate(tree_seeds(self._boosting.seed, 0, len(trees)).tolist()):
            member = members[index] = self._member()
            member.random_state = seed % 2**32
            member._adopt(FittedState(state.schema, (), Ensemble([trees[index]]), state.max_features))
        members.flags.writeable = False
        return members.reshape(-1, self._boosting.width)

    def __len__(self) -> int:
        return self.n_estimators_

    def __bool__(self) -> bool:
        # Otherwise `model or default` would ask an unfitted model for its length.
        return True

    def __getitem__(self, index: int) -> NDArray[np.object_]:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[NDArray[np.object_]]:
        return iter(self.estimators_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = False
        return tags


@documented
class GradientBoostingClassifier(BaseBoosting, Classifier):
    """A sum of small regression trees, each fitted to the gradient of the loss that the others leave.

    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_classes_ : int
        Their number.
    estimators_ : ndarray of DecisionTreeRegressor, of shape (n_estimators_, n_trees_per_iteration_)
        Views of the trees, whose values are not yet multiplied by the learning rate.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the gain of all splits.
    feature_names_in_ : ndarray of shape (n_columns,)
        The column names, after fitting on a frame that has them.
    init_ : estimator or 'zero'
        What gives the scores before any tree.
    max_features_, n_features_in_ : int
        The numbers of columns that a node draws, and that the table has.
    n_estimators_, n_trees_per_iteration_ : int
        The numbers of rounds that were made, and of trees in each.
    oob_improvement_, oob_scores_ : ndarray of shape (n_estimators_,)
        With `subsample` below 1, each round's fall in out-of-bag loss, and that loss.
    oob_score_ : float
        The last of `oob_scores_`.
    train_score_ : ndarray of shape (n_estimators_,)
        The mean loss of each round's rows, after it.

    Examples
    --------
    >>> from fastforest import GradientBoostingClassifier
    >>> model = GradientBoostingClassifier().fit([[1], [2], [8], [9]], ["low", "low", "high", "high"])
    >>> model.predict([[3], [7]]).tolist()
    ['low', 'high']
    """

    _choices: ClassVar[Choices] = CLASSIFIER_CHOICES

    def __init__(
        self,
        *,
        loss: str = "log_loss",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: Any = None,
        random_state: RandomStateLike = None,
        max_features: float | str | None = None,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        split_gain: str = "squared_error",
        max_bins: int | None = None,
        l2_regularization: float = 0.0,
        monotonic_cst: Constraints = None,
        class_weight: ClassWeight | None = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.learning_rate = learning_rate
        self.n_estimators = n_estimators
        self.subsample = subsample
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_depth = max_depth
        self.min_impurity_decrease = min_impurity_decrease
        self.init = init
        self.random_state = random_state
        self.max_features = max_features
        self.verbose = verbose
        self.max_leaf_nodes = max_leaf_nodes
        self.warm_start = warm_start
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.ccp_alpha = ccp_alpha
        self.split_gain = split_gain
        self.max_bins = max_bins
        self.l2_regularization = l2_regularization
        self.monotonic_cst = monotonic_cst
        self.class_weight = class_weight
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    @documented
    def decision_function(self, X: TableLike) -> NDArray[np.float64]:
        """Compute the scores: the starting ones, plus each tree's leaf value times the learning rate.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, the log odds of ``classes_[1]``, or half that under the exponential loss.
            With more, a score for each class, whose softmax gives the probabilities.
        """
        return _by_class(self._scores(X))

    @documented
    def predict(self, X: TableLike) -> Labels:
        """Predict each row's most probable class. A tie goes to the first in `classes_`.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels from `classes_`.
        """
        return self._labels(self._scores(X))

    @documented
    def predict_proba(self, X: TableLike) -> NDArray[np.float64]:
        """Predict class probabilities from the scores.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            One column for each of `classes_`.
        """
        return self._probabilities(self._scores(X))

    @documented
    def staged_decision_function(self, X: TableLike) -> Iterator[NDArray[np.float64]]:
        """Compute the scores after each round.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows, n_trees_per_iteration_)
            Those of the rounds so far. As in scikit-learn, two classes have a column, not a flat array.
        """
        for scores in self._staged_scores(X):
            yield np.ascontiguousarray(scores.T)

    @documented
    def staged_predict(self, X: TableLike) -> Iterator[Labels]:
        """Predict classes after each round.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows,)
            What `predict` would give with the rounds so far.
        """
        yield from map(self._labels, self._staged_scores(X))

    @documented
    def staged_predict_proba(self, X: TableLike) -> Iterator[NDArray[np.float64]]:
        """Predict class probabilities after each round.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows, n_classes)
            What `predict_proba` would give with the rounds so far.
        """
        yield from map(self._probabilities, self._staged_scores(X))

    @documented
    def apply(self, X: TableLike) -> NDArray[np.intp]:
        """Find the leaf that each row reaches in each tree.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_estimators_, n_trees_per_iteration_)
            Node ids, which index the arrays of each tree's `tree_`.
        """
        return self._leaves(X).reshape(-1, self.n_estimators_, self.n_trees_per_iteration_)

    def _labels(self, scores: Floats) -> Labels:
        # Clipping is for a lone class.
        codes = scores.argmax(axis=0) if len(scores) > 1 else (scores[0] > 0).astype(np.intp)
        return self._fitted.classes[0].take(codes, mode="clip")

    def _probabilities(self, scores: Floats) -> NDArray[np.float64]:
        return np.ones((scores.shape[1], 1)) if self.n_classes_ == 1 else self._loss.predict(scores)


@documented
class GradientBoostingRegressor(BaseBoosting, Regressor):
    """A sum of small regression trees, each fitted to the gradient of the loss that the others leave.

    {parameters}

    Attributes
    ----------
    estimators_ : ndarray of DecisionTreeRegressor, of shape (n_estimators_, n_trees_per_iteration_)
        Views of the trees, whose values are not yet multiplied by the learning rate.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the gain of all splits.
    feature_names_in_ : ndarray of shape (n_columns,)
        The column names, after fitting on a frame that has them.
    init_ : estimator or 'zero'
        What gives the scores before any tree.
    max_features_, n_features_in_ : int
        The numbers of columns that a node draws, and that the table has.
    n_estimators_, n_trees_per_iteration_ : int
        The numbers of rounds that were made, and of trees in each.
    oob_improvement_, oob_scores_ : ndarray of shape (n_estimators_,)
        With `subsample` below 1, each round's fall in out-of-bag loss, and that loss.
    oob_score_ : float
        The last of `oob_scores_`.
    train_score_ : ndarray of shape (n_estimators_,)
        The mean loss of each round's rows, after it.

    Examples
    --------
    >>> from fastforest import GradientBoostingRegressor
    >>> model = GradientBoostingRegressor().fit([[1], [2], [8], [9]], [10, 10, 20, 20])
    >>> model.predict([[3], [7]]).round(2).tolist()
    [10.0, 20.0]
    """

    _choices: ClassVar[Choices] = REGRESSOR_CHOICES

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: Any = None,
        random_state: RandomStateLike = None,
        max_features: float | str | None = None,
        alpha: float = 0.9,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        split_gain: str = "squared_error",
        max_bins: int | None = None,
        l2_regularization: float = 0.0,
        monotonic_cst: Constraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.learning_rate = learning_rate
        self.n_estimators = n_estimators
        self.subsample = subsample
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_depth = max_depth
        self.min_impurity_decrease = min_impurity_decrease
        self.init = init
        self.random_state = random_state
        self.max_features = max_features
        self.alpha = alpha
        self.verbose = verbose
        self.max_leaf_nodes = max_leaf_nodes
        self.warm_start = warm_start
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.ccp_alpha = ccp_alpha
        self.split_gain = split_gain
        self.max_bins = max_bins
        self.l2_regularization = l2_regularization
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def _make_loss(self, name: str, n_classes: int, n_threads: int = 1) -> Loss:
        return make_loss(name, n_classes, float(self.alpha))

    @documented
    def predict(self, X: TableLike) -> NDArray[np.float64]:
        """Predict the target: the starting score, plus each tree's leaf value times the learning rate.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            That sum, or its exponential under the Poisson loss.
        """
        return self._loss.predict(self._scores(X))

    @documented
    def staged_predict(self, X: TableLike) -> Iterator[NDArray[np.float64]]:
        """Predict the target after each round.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows,)
            What `predict` would give with the rounds so far.
        """
        yield from map(self._loss.predict, self._staged_scores(X))

    @documented
    def apply(self, X: TableLike) -> NDArray[np.intp]:
        """Find the leaf that each row reaches in each tree.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_estimators_)
            Node ids, which index the arrays of each tree's `tree_`.
        """
        return self._leaves(X)


def _by_class(scores: Floats) -> NDArray[np.float64]:
    return scores[0] if len(scores) == 1 else np.ascontiguousarray(scores.T)
