"""The base of all estimators, and what sets a classifier apart from a regressor."""

import os
from abc import ABCMeta, abstractmethod
from types import ModuleType
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from fastforest._engine.criteria import criterion_names
from fastforest._engine.data.specs import Target
from fastforest._estimator.checks import MAPPING, MAPPINGS, NONE, Choices, one_of
from fastforest._estimator.dependence import allow_recursion, recursive_dependence
from fastforest._estimator.docs import document_class, shorten_signatures
from fastforest._estimator.saving import REGISTRY, pack_attributes, save_model, unpack_attributes
from fastforest._estimator.snapshots import guard_readers, snapshot
from fastforest._estimator.state import FittedState
from fastforest._estimator.threads import resolve_threads
from fastforest._input.schema import TableLike
from fastforest._input.targets.labels import Labels, label_table
from fastforest._input.targets.values import (
    check_output_count,
    correct_rows,
    read_labels,
    read_numbers,
    warn_of_column,
)
from fastforest._input.targets.weights import ClassWeight, read_weights, weigh_classes
from fastforest._model.aggregation import best_classes, first_best, split_by_output
from fastforest._model.importances import importances
from fastforest._model.tables import row_blocks

Probabilities: TypeAlias = NDArray[np.float64] | list[NDArray[np.float64]]

# With more classes than this, `predict` takes the rows in blocks, of about SHARES_AT_ONCE probabilities.
MANY_CLASSES = 256
SHARES_AT_ONCE = 2**22
CLASSIFICATION_CRITERIA = one_of(*criterion_names("classification"))
REGRESSION_CRITERIA = one_of(*criterion_names("regression"))


class Estimator(BaseEstimator, metaclass=ABCMeta):
    """An estimator whose fitted attributes are all read from one `FittedState`.

    Its public methods and properties run on a snapshot, so a refit in another thread cannot mix two states.
    A subclass may keep objects made from the state in one `cached_view`. It declares its state's class in
    `_state_class`, and its own parameters' checks in `_choices`. `_descriptions` has numpydoc entries for its
    parameters and fitted attributes, from which `document_class` completes its docstrings.
    """

    n_jobs: int | None
    _choices: ClassVar[Choices] = {}
    _descriptions: ClassVar[str] = ""
    _several_outputs: ClassVar[bool] = True
    # Set if scikit-learn's `partial_dependence` may read the trees: see `allow_recursion`.
    _recursion_base: ClassVar[str | None] = None
    _state_class: ClassVar[type[FittedState]] = FittedState
    _state: FittedState | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A user's methods may write to the model, which a snapshot would hide.
        if cls.__module__.startswith("fastforest."):
            document_class(cls)
            guard_readers(cls)

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """Store the `locals()` of an `__init__`, unchecked, as scikit-learn's cloning needs."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    @abstractmethod
    def _read_target(
        self, y: ArrayLike, sample_weight: ArrayLike | None, n_rows: int, earlier: FittedState | None = None
    ) -> tuple[Target, tuple[Labels, ...]]:
        """Return what the trees learn, and each output's classes, which are an `earlier` fit's if given."""

    def _check_outputs(self, y: ArrayLike, n_outputs: int) -> None:
        if self._several_outputs:
            return
        if n_outputs > 1:
            raise ValueError(
                f"y has {n_outputs} outputs, but {type(self).__name__} learns only one. "
                "Fit a model for each, or use a CART tree or a forest."
            )
        warn_of_column(y)

    @property
    def _fitted(self) -> FittedState:
        if self._state is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit(X, y) first.")
        return self._state

    @property
    def _n_threads(self) -> int:
        return resolve_threads(self.n_jobs)

    def _adopt(self, state: FittedState) -> Self:
        self._state = state
        return self

    def _mean_leaves(self, X: TableLike) -> NDArray[np.float64]:
        state, n_threads = self._fitted, self._n_threads
        return state.aggregation.scores(state.encode(X, n_threads), n_threads)

    def _leaves(self, X: TableLike) -> NDArray[np.intp]:
        state, n_threads = self._fitted, self._n_threads
        return state.ensemble.apply(state.encode(X, n_threads), n_threads)

    @property
    def n_features_in_(self) -> int:
        """The number of columns in the training table."""
        return self._fitted.schema.n_columns

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The training table's column names. Present only if it was a frame with names of text."""
        names = self._fitted.schema.names
        if names is None:
            raise AttributeError("feature_names_in_ exists only after fitting on a frame with named columns.")
        return np.array(names, dtype=object)

    @property
    def is_categorical_(self) -> NDArray[np.bool_] | None:
        """Whether each column was read as a category, ordered or not. None if no column was."""
        schema = self._fitted.schema
        mask = np.zeros(schema.n_columns, dtype=bool)
        mask[[at for at, own in schema.described.items() if own.category and not schema.view(at)]] = True
        return mask if mask.any() else None

    @property
    def n_outputs_(self) -> int:
        """The number of outputs."""
        return self._fitted.n_outputs

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the decrease in impurity. All zeros if no split gains anything.

        The measure is taken on the training rows, and flatters columns with many distinct values.
        """
        return self._fitted.schema.by_column(importances(self._fitted.ensemble.trees))

    def __sklearn_is_fitted__(self) -> bool:
        # partial_dependence asks this first. Registering at import would load sklearn.ensemble for everyone.
        if self._recursion_base:
            allow_recursion(type(self), self._recursion_base)
        return self._state is not None

    def _compute_partial_dependence_recursion(
        self, grid: NDArray[Any], target_features: NDArray[np.intp]
    ) -> NDArray[np.float64]:
        return recursive_dependence(self._fitted, grid, target_features)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._several_outputs
        return tags

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file that `fastforest.load` reads, in any later release too.

        The file holds no pickle, and is the same on every machine. If saving fails or is interrupted, a
        file already at `path` stays as it was.

        Parameters
        ----------
        path : str or path-like
            Where to write. No suffix is added.

        Raises
        ------
        TypeError
            If the model is of a subclass, or has a parameter or a label that only a pickle can hold.

        Warns
        -----
        UserWarning
            If `oob_score` is a function, which is saved as True, or if the model has added attributes,
            which are left out.
        """
        self._fitted  # noqa: B018  Saving before fit is a mistake, and could replace a fitted model.
        save_model(self, path)

    def __getstate__(self) -> dict[str, Any]:
        return pack_attributes(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(unpack_attributes(state, self))
        if self._state is not None:
            self._adopt(self._state)


guard_readers(Estimator)


def check_model(model: object, wanted: str = "model") -> Estimator:
    """Return a snapshot of the model, or raise a TypeError that says what to pass in its place."""
    if isinstance(model, Estimator):
        return snapshot(model)
    if hasattr(model, "steps"):
        raise TypeError(
            f"Expected a {wanted}, but got a pipeline. Pass its last step, pipeline[-1], whose table is "
            "pipeline[:-1].transform(X)."
        )
    raise TypeError(
        f"Expected a fastforest {wanted}, but got {type(model).__module__}.{type(model).__name__}. "
        f"Make a {wanted} with one of fastforest's classes, and pass that."
    )


def state_of(model: Any, caller: str) -> FittedState:
    """Return the state of a fitted model that is made of our trees. Anything else is refused."""
    state = check_model(model)._fitted
    if not state.trees:
        raise ValueError(
            f"{caller} reads fastforest's single trees, but this {type(model).__name__}'s members are "
            f"{type(state.members[0]).__module__}.{type(state.members[0]).__name__}. "
            "sklearn.inspection.permutation_importance takes any model."
        )
    return state


def publish(*modules: ModuleType) -> None:
    """Let the estimators in these modules' `__all__` be saved, and be pickled under the first that has each.

    Their names become part of the format. A pickle names its class's module, which so must never move.
    """
    shorten_signatures()
    for module in modules:
        for name in module.__all__:
            cls = getattr(module, name)
            if isinstance(cls, type) and issubclass(cls, Estimator) and name not in REGISTRY:
                REGISTRY[name], cls.__module__ = cls, module.__name__


class Classifier(ClassifierMixin, Estimator):
    """An estimator whose leaves hold class shares."""

    class_weight: ClassWeight | None
    # Probabilities this close to a row's highest are tied with it.
    _tie_margin: ClassVar[float] = 0.0
    _choices: ClassVar[Choices] = {
        "criterion": (CLASSIFICATION_CRITERIA,),
        "class_weight": (MAPPING, MAPPINGS, one_of("balanced"), NONE),
    }
    _descriptions = f"""
    criterion : {{{CLASSIFICATION_CRITERIA.words}}}
        The impurity that splits reduce. 'log_loss' is another name for 'entropy', which is in bits.
    """

    def _read_target(
        self, y: ArrayLike, sample_weight: ArrayLike | None, n_rows: int, earlier: FittedState | None = None
    ) -> tuple[Target, tuple[Labels, ...]]:
        classes, codes = read_labels(y, n_rows, earlier.classes if earlier else ())
        self._check_outputs(y, len(classes))
        weights = read_weights(sample_weight, n_rows)
        if (class_weight := self._table_class_weight()) is not None:
            weights = weigh_classes(class_weight, classes, codes, weights)
        return Target(codes, tuple(map(len, classes)), weights), classes

    def _table_class_weight(self) -> ClassWeight | None:
        """Return the class weights that apply to the whole table, as opposed to each bag."""
        return self.class_weight

    @property
    def classes_(self) -> Labels | list[Labels]:
        """The labels, sorted, as the columns of `predict_proba` are; with several outputs, a list of them."""
        classes = self._fitted.classes
        return classes[0] if len(classes) == 1 else list(classes)

    @property
    def n_classes_(self) -> int | list[int] | NDArray[np.intp]:
        """The number of classes; with several outputs, a list of them."""
        counts = self._fitted.n_classes
        return counts[0] if len(counts) == 1 else list(counts)

    def predict(self, X: TableLike) -> Labels:
        """Predict each row's most probable class. A tie goes to the first in `classes_`.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            Labels from `classes_`.
        """
        classes = self._fitted.classes
        if sum(map(len, classes)) > MANY_CLASSES:
            codes = self._best_classes_in_blocks(X)
        elif isinstance(shares := self.predict_proba(X), list):
            codes = best_classes(shares)
        else:
            return classes[0].take(first_best(shares, self._tie_margin))
        return classes[0].take(codes[:, 0]) if len(classes) == 1 else label_table(classes, codes)

    def _best_classes_in_blocks(self, X: TableLike) -> NDArray[np.intp]:
        state, n_threads = self._fitted, self._n_threads
        values, widths = state.encode(X, n_threads), state.n_classes
        blocks = row_blocks(values, sum(widths), SHARES_AT_ONCE)
        means = (state.aggregation.scores(block, n_threads) for block in blocks)
        by_output = (split_by_output(shares, widths) for shares in means)
        return np.concatenate([best_classes(shares, self._tie_margin) for shares in by_output])

    def predict_proba(self, X: TableLike) -> Probabilities:
        """Predict class probabilities: the class shares of each row's leaf, averaged over the trees.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or a list with one for each output
            One column for each of `classes_`.
        """
        state, shares = self._fitted, self._mean_leaves(X)
        return shares if len(state.classes) == 1 else split_by_output(shares, state.n_classes)

    def predict_log_proba(self, X: TableLike) -> Probabilities:
        """Predict the natural logarithms of the class probabilities.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or a list with one for each output
            Minus infinity where the probability is zero.
        """
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return list(map(np.log, shares)) if isinstance(shares, list) else np.log(shares)

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Measure accuracy. Labels of any type are compared by value.

        {parameters}

        Returns
        -------
        float
            The weighted share of the rows that are predicted rightly, in every output.
        """
        return self._score_of(self.predict(X), y, sample_weight)

    def _score_of(self, predicted: Labels, y: ArrayLike, sample_weight: ArrayLike | None) -> float:
        correct = correct_rows(y, predicted)
        return float(np.average(correct, weights=read_weights(sample_weight, len(correct))))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._several_outputs
        return tags


class Regressor(RegressorMixin, Estimator):
    """An estimator whose leaves hold means or medians."""

    _choices: ClassVar[Choices] = {"criterion": (REGRESSION_CRITERIA,)}
    _descriptions = f"""
    criterion : {{{REGRESSION_CRITERIA.words}}}
        The impurity that splits reduce: the variance; the mean distance from the median, which leaves then
        predict; or half the Poisson deviance, for counts and rates. 'poisson' needs a target that is never
        negative, and makes no child whose targets are all zero. 'friedman_mse' is another name for
        'squared_error'.
    """

    def _read_target(
        self, y: ArrayLike, sample_weight: ArrayLike | None, n_rows: int, earlier: FittedState | None = None
    ) -> tuple[Target, tuple[Labels, ...]]:
        values = read_numbers(y, n_rows)
        self._check_outputs(y, values.shape[1])
        if earlier:
            check_output_count(values.shape[1], earlier.n_outputs)
        return Target(values, weights=read_weights(sample_weight, n_rows)), ()

    def predict(self, X: TableLike) -> NDArray[np.float64]:
        """Predict the target: the value of each row's leaf, averaged over the trees.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The predictions.
        """
        values = self._mean_leaves(X)
        return values[:, 0] if values.shape[1] == 1 else values

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Measure R², the share of the target's variance that the predictions explain.

        {parameters}

        Returns
        -------
        float
            At most 1. With several outputs, the mean of theirs.
        """
        return self._score_of(self.predict(X), y, sample_weight)

    def _score_of(self, predicted: NDArray[Any], y: ArrayLike, sample_weight: ArrayLike | None) -> float:
        truth, weights = read_numbers(y, len(predicted)), read_weights(sample_weight, len(predicted))
        check_output_count(truth.shape[1], predicted.size // len(predicted))
        return r_squared(truth, predicted, weights)


def r_squared(truth: NDArray[Any], predicted: NDArray[Any], weights: NDArray[Any] | None = None) -> float:
    """Return scikit-learn's R², in units in which weighted squares neither vanish nor overflow."""
    both = np.stack([truth.reshape(len(truth), -1), predicted.reshape(len(truth), -1)])
    # Scaling by a power of two is exact.
    truth, predicted = np.ldexp(both, -np.frexp(np.abs(both).max(axis=(0, 1)))[1])
    if weights is not None:
        weights = np.ldexp(weights, -np.frexp(weights.max())[1])
    return float(r2_score(truth, predicted, sample_weight=weights))
