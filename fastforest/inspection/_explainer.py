"""The shap package's explainer, for our models, and a table's cells as its plots need them."""

import math
from collections.abc import Sequence
from importlib.util import find_spec
from time import perf_counter
from typing import Any, Self

import numpy as np
from narwhals.dependencies import is_pandas_series
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import shuffle

from fastforest._engine.predict.predictor import Ensemble
from fastforest._estimator.base import check_model
from fastforest._estimator.checks import (
    BOOLEAN,
    NONE,
    Kind,
    check_parameter,
    integer_from,
    is_integer,
    one_of,
)
from fastforest._estimator.docs import documented_with, parse_entries
from fastforest._input import temporal
from fastforest._input.columns.column import Column
from fastforest._input.containers.table import Table
from fastforest._input.schema import Schema, TableLike, Values
from fastforest._input.series import Series
from fastforest._model.aggregation import Aggregation, Mean, Sum
from fastforest._model.links import Floats
from fastforest._model.tables import dense
from fastforest.export._conditions import cell_texts, display_names
from fastforest.inspection._shap import (
    MODEL_OUTPUTS,
    SummedTrees,
    explainable_state,
    has_score_axis,
    needs_transform,
    read_targets,
    slopes,
    transform,
)

# shap keeps this many rows of a plain background table.
BACKGROUND_ROWS = 100
# Each pair of a row and a background row has a slope. This many are computed at a time.
PAIRS_A_BLOCK = 1 << 20
# Relative to the largest number involved. Rounding stays far below it.
ADDITIVITY_TOLERANCE = 1e-6
# The value of second 0 on an axis, and the seconds in its unit: years for a date, and hours for a time.
_YEAR = 365.2425 * temporal.DAY
_SCALES = {"date": (1970, _YEAR), "datetime": (1970, _YEAR), "time": (0, 3600), "duration": (0, 1)}

_CHOICES = {
    "model_output": (one_of(*MODEL_OUTPUTS),),
    "feature_perturbation": (one_of("auto", "interventional", "tree_path_dependent"),),
    "tree_limit": (integer_from(1), Kind("-1", lambda value: is_integer(value) and value == -1), NONE),
    "approximate": (
        Kind("False: only exact values are computed", lambda value: BOOLEAN.accepts(value) and not value),
    ),
    "check_additivity": (BOOLEAN,),
    "interactions": (BOOLEAN,),
}
_PARAMETERS = """
X : array, sparse matrix or frame of shape (n_rows, n_columns)
    The rows. One row may come as a 1-D array or a pandas Series, and then there is no axis of rows.
y : array-like of shape (n_rows,)
    The targets, which only "log_loss" reads.
interactions : bool
    Whether to give `shap_interaction_values` in place of `shap_values`.
tree_limit : int
    Explain the model of only this many first trees, or rounds of boosting. None and -1 take all.
    `expected_value` remains the whole model's.
approximate : bool
    Must be False: shap's rough method is not offered.
check_additivity : bool
    Whether to raise an error if the values do not add up to what the model predicts.
"""
_documented = documented_with(parse_entries(_PARAMETERS))


class TreeExplainer:
    """Exact SHAP values and interaction values, with the interface of ``shap.TreeExplainer``.

    Tables are taken as `predict` takes them, and a column and its views are one player. The work uses the
    model's `n_jobs`, on which the results do not depend. Only calling the explainer needs the shap package.

    Parameters
    ----------
    model : fitted model
        Any that `shap_values` takes. Fitting it again does not change the explainer.
    data : array, sparse matrix, frame or shap.maskers.Independent, optional
        The background rows, from which an unknown column takes its values. Of a longer table, the 100 rows
        that shap would draw are kept. All of a masker's rows are used.
    model_output : {"raw", "probability", "log_loss"} or the name of a method, default="raw"
        What the values add up to. "raw" is as in `shap_values`. The methods are "predict_proba", a
        regressor's "predict", and "score_samples".
        "probability" is `predict_proba`, but only the second class's in boosting. "log_loss" is a boosted
        classifier's log loss, or a regressor's squared error. An output that is not the trees' own sum
        needs `data`.
    feature_perturbation : {"auto", "interventional", "tree_path_dependent"}, default="auto"
        Whether an unknown column is drawn from `data`, or takes each branch by its training weight. "auto"
        is the first if there is `data`, and else the second.
    feature_names : sequence of str, optional
        Names for the plots to show in place of the training table's.

    Attributes
    ----------
    expected_value : float, ndarray of shape (n_scores,) or callable
        What a row's values are added to. Under "log_loss" it is a function of the row's target.
    feature_perturbation : str
        The one in use, which is never "auto".
    feature_names : list of str
        The columns, in the order of the values.
    model_output : str
        As given.

    Examples
    --------
    >>> from fastforest import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 8])
    >>> TreeExplainer(tree).shap_interaction_values([[1, 1]]).round(9).tolist()
    [[[2.0, 1.0], [1.0, 2.0]]]
    >>> TreeExplainer(tree, [[0, 1]]).shap_values([[1, 1]]).round(9).tolist()
    [[8.0, 0.0]]
    """

    def __init__(
        self,
        model: Any,
        data: TableLike | None = None,
        model_output: str = "raw",
        feature_perturbation: str = "auto",
        feature_names: Sequence[str] | None = None,
    ) -> None:
        _check(model_output=model_output, feature_perturbation=feature_perturbation)
        self._model = check_model(model)
        state = explainable_state(self._model, "TreeExplainer")
        self.model_output = model_output
        self.feature_perturbation = "tree_path_dependent" if data is None else "interventional"
        if feature_perturbation not in ("auto", self.feature_perturbation):
            raise ValueError(
                "feature_perturbation='interventional' needs a background table. Pass one as data."
                if data is None
                else "feature_perturbation='tree_path_dependent' weighs branches by the training rows, and "
                "has no use for data. Leave out one of the two."
            )
        self._is_transformed = needs_transform(self._model, model_output)
        if self._is_transformed and data is None:
            raise ValueError(f"model_output={model_output!r} needs a background table. Pass one as data.")
        own_names = state.schema.column_names()
        self.feature_names = display_names("feature_names", feature_names, own_names, "columns")

        self._background = None if data is None else self._read_background(data)
        if self._background is None:
            any_row = np.zeros((1, state.schema.n_features))
            self._base_scores = SummedTrees(state).path_dependent(any_row, 1)[1][np.newaxis]
        else:
            self._base_scores = state.aggregation.scores(self._background, self._model._n_threads)
        self.expected_value: Any = self._expected_loss
        if model_output != "log_loss":
            self.expected_value = self._shaped(self._bases(self._base_scores, None), total=1)[0]

    @_documented
    def __call__(
        self,
        X: TableLike,
        y: ArrayLike | None = None,
        interactions: bool = False,
        check_additivity: bool = True,
        approximate: bool = False,
    ) -> Any:
        """Explain a table's rows, in the form that shap's plots take.

        {parameters}

        Returns
        -------
        shap.Explanation
            In its `data`, a date is a year with a fraction, a time of day is in hours, a duration is in
            seconds, and ordered text is its rank. `display_data` prints them as they were.
        """
        _check(interactions=interactions, check_additivity=check_additivity, approximate=approximate)
        if find_spec("shap") is None:
            raise ImportError(
                'Calling a TreeExplainer needs shap. In a clone of fastforest, run: pip install ".[shap]". '
                "Its shap_values method works without."
            )
        from shap import Explanation

        start, (rows, is_one_row) = perf_counter(), _as_table(X)
        state = self._model._fitted.with_categories_from(rows)  # So that every ordered level has its rank.
        table = state.encode(rows, self._model._n_threads)
        values, bases = self._explain(table, y, state.aggregation, interactions, check_additivity)
        data, display_data = _shap_cells(state.schema, rows, table)
        explanation = Explanation(
            values,
            base_values=bases,
            data=data,
            display_data=display_data,
            feature_names=list(self.feature_names),
            compute_time=perf_counter() - start,
        )
        return explanation[0] if is_one_row else explanation

    @_documented
    def shap_values(
        self,
        X: TableLike,
        y: ArrayLike | None = None,
        tree_limit: int | None = None,
        approximate: bool = False,
        check_additivity: bool = True,
    ) -> Floats:
        """Share each row's output, less `expected_value`, among the columns.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_columns) or (n_rows, n_columns, n_scores)
            The last axis is there if the output is several numbers, as a forest's probabilities are.
        """
        _check(approximate=approximate, check_additivity=check_additivity)
        return self._values(X, y, tree_limit, False, check_additivity)

    @_documented
    def shap_interaction_values(
        self, X: TableLike, y: ArrayLike | None = None, tree_limit: int | None = None
    ) -> Floats:
        """Share each row's output among the pairs of columns. The explainer must have no `data`.

        {parameters}
        y : array-like of shape (n_rows,), optional
            Not read, since no loss is explained without `data`.

        Returns
        -------
        ndarray of shape (n_rows, n_columns, n_columns) or (n_rows, n_columns, n_columns, n_scores)
            A symmetric matrix for each row, with half of a pair's interaction on either side, and main
            effects on the diagonal. Its rows add up to the SHAP values.
        """
        return self._values(X, y, tree_limit, True, False)

    def __repr__(self) -> str:
        return f"TreeExplainer({type(self._model).__name__}, model_output={self.model_output!r})"

    def _read_background(self, data: Any) -> Values:
        is_masker = type(data).__module__.startswith("shap.")
        rows = self._model._fitted.encode(_masker_rows(data) if is_masker else data, self._model._n_threads)
        kept = np.arange(rows.shape[0])
        if len(kept) > BACKGROUND_ROWS and not is_masker:
            kept = shuffle(kept, n_samples=BACKGROUND_ROWS, random_state=0)
        return rows[kept]  # A copy, which the user cannot change later.

    def _values(self, X: TableLike, y: Any, limit: int | None, interactions: bool, check: bool) -> Floats:
        _check(tree_limit=limit)
        state, (rows, is_one_row) = self._model._fitted, _as_table(X)
        table = state.encode(rows, self._model._n_threads)
        values, _ = self._explain(table, y, _first_rounds(state.aggregation, limit), interactions, check)
        return values[0] if is_one_row else values

    def _explain(
        self, table: Values, y: Any, aggregation: Aggregation, interactions: bool, check: bool
    ) -> tuple[Floats, Floats]:
        """Return the values and each row's base."""
        state, background, n_threads = self._model._fitted, self._background, self._model._n_threads
        if interactions and background is not None:
            raise ValueError("Interaction values take no background table. Make the explainer without data.")
        trees, n_rows, targets = SummedTrees(state, aggregation), table.shape[0], None
        if self.model_output == "log_loss":
            targets = read_targets(state, [y] if np.isscalar(y) else y, n_rows)
        scores = aggregation.scores(table, n_threads) if check or self._is_transformed else np.empty(0)

        if background is None:
            values, means = trees.path_dependent(table, n_threads, interactions=interactions)
            bases = np.tile(means, (n_rows, 1))
        elif not self._is_transformed:
            values = trees.interventional(table, background, n_threads)
            bases = np.tile(self._bases(aggregation.scores(background, n_threads), None), (n_rows, 1))
        else:
            # Against one background row, the score's values are rescaled to add up to the output's change.
            base_scores = aggregation.scores(background, n_threads)
            values, bases = np.empty((n_rows, state.schema.n_columns, 1)), np.empty((n_rows, 1))
            for start in range(0, n_rows, size := PAIRS_A_BLOCK // len(base_scores) + 1):
                rows = slice(start, start + size)
                own = None if targets is None else targets[rows]
                weights = slopes(aggregation.link, scores[rows], base_scores.T, own)
                values[rows] = trees.interventional(table[rows], background, n_threads, weights)
                bases[rows] = self._bases(base_scores, own)
        if check:
            outputs = transform(aggregation.link, scores, targets) if self._is_transformed else scores
            _check_additivity(values, bases, outputs, scores)
        return self._shaped(values, total=0), self._shaped(bases, total=1)

    def _bases(self, base_scores: Floats, targets: Floats | None) -> Floats:
        """Return the mean output of these scores: one row, or a row for each target."""
        if self._is_transformed:
            outputs = transform(self._model._fitted.aggregation.link, base_scores.T, targets)
            return outputs.mean(axis=1, keepdims=True)
        return base_scores.mean(axis=0, keepdims=True)

    def _expected_loss(self, y: Any) -> float:
        return float(self._bases(self._base_scores, read_targets(self._model._fitted, [y], 1))[0, 0])

    def _shaped(self, amounts: Floats, total: float) -> Floats:
        """Drop the axis of a single score, unless both classes are wanted: theirs add up to `total`."""
        if has_score_axis(self._model._fitted):
            return amounts
        if self.model_output == "predict_proba":
            return np.concatenate([total - amounts, amounts], axis=-1)
        return amounts[..., 0]


def _check(**given: object) -> None:
    for name, value in given.items():
        check_parameter(name, value, _CHOICES)


def _as_table(X: Any) -> tuple[TableLike, bool]:
    """Return a table, and whether it came as a single row."""
    if is_pandas_series(X):
        return X.to_frame().T.infer_objects(), True
    if isinstance(X, np.ndarray) and X.ndim == 1 and not X.dtype.names:
        return X[np.newaxis], True
    return X, False


def _masker_rows(masker: Any) -> TableLike:
    import pandas as pd
    from shap.maskers import Independent

    if type(masker) is not Independent:
        raise TypeError(f"data must be a table or a shap.maskers.Independent, not a {type(masker).__name__}.")
    names = getattr(masker, "feature_names", None)
    return masker.data if names is None else pd.DataFrame(masker.data, columns=names).infer_objects()


def _first_rounds(whole: Aggregation, n_rounds: int | None) -> Aggregation:
    trees = whole.ensemble.trees
    if n_rounds is None or n_rounds == -1:
        return whole
    if isinstance(whole, Sum):
        kept = slice(n_rounds * whole.width)
        return Sum(Ensemble(trees[kept]), whole.weights[kept], whole.baseline, whole.link, None)
    return Mean(Ensemble(trees[:n_rounds]))


def _check_additivity(values: Floats, bases: Floats, outputs: Floats, scores: Floats) -> None:
    totals = bases + values.sum(axis=tuple(range(1, values.ndim - 1)))
    largest = max(max(own.max(), -own.min(), 1) for own in (values, bases, outputs, scores))
    if (is_off := ~(np.abs(totals - outputs) <= ADDITIVITY_TOLERANCE * largest)).any():
        row, score = np.argwhere(is_off)[0]
        raise ArithmeticError(
            f"The SHAP values of row {row} add up to {totals[row, score]}, but the model gives "
            f"{outputs[row, score]}. Pass check_additivity=False to have them anyway."
        )


class Labelled(float):
    """A number on an axis, which is printed as the cell that it stands for."""

    label: str

    @classmethod
    def of(cls, number: float, label: str) -> Self:
        """Return the number with this label."""
        labelled = cls(number)
        labelled.label = label
        return labelled

    def __repr__(self) -> str:
        return self.label


def _shap_cells(schema: Schema, X: TableLike, encoded: Values) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Return an Explanation's `data`, to place and colour by, and its `display_data`, to print.

    shap's plots fail on a date, and on text that has a missing value among it. They give an axis a tick for
    each distinct cell if the printed form is text, and leave a column grey if it cannot be read as numbers.
    A table of numbers needs no `display_data`.
    """
    numbers, table = np.array(dense(encoded)[:, : schema.n_columns]), Table(X)
    described = [at for at, own in schema.described.items() if at < schema.n_columns and own.kind != "empty"]
    if table.is_sparse or not described:
        return numbers, None
    data, shown, positions = numbers.astype(object), numbers.astype(object), schema.match(table)
    for at in described:
        series = table.read(positions[at], schema._where(at))
        data[:, at], shown[:, at] = _shap_column(schema.column(at), series, numbers[:, at].astype(np.float64))
    has_text = any(isinstance(cell, str) for cell in data[0])
    return data if has_text else data.astype(np.float64), shown


def _shap_column(column: Column, series: Series, numbers: Floats) -> tuple[Any, Any]:
    labels = cell_texts(series)
    if column.category and series.holds == "number":
        return series.filled(np.nan).astype(np.float64), labels
    if column.kind == "nominal":
        return labels, labels
    if column.kind in ("ordered", "boolean"):
        return numbers, labels
    if column.kind in _SCALES:
        zero, unit = _SCALES[column.kind]
        numbers = zero + (numbers + column.origin) / unit
    pairs = zip(numbers.tolist(), labels.tolist(), strict=True)
    is_plain = column.kind == "number"
    return numbers, [at if is_plain and not math.isnan(at) else Labelled.of(at, label) for at, label in pairs]
