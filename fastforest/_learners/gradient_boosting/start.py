"""The scores that boosting starts from: a constant, or the predictions of the user's `init` estimator."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from fastforest._input.schema import TableLike
from fastforest._input.targets.values import MAX_TARGET
from fastforest._learners.gradient_boosting.losses import Floats, Loss, Poisson, SearchedLoss, make_loss
from fastforest._learners.gradient_boosting.rows import RowSubset
from fastforest._learners.gradient_boosting.state import Boosting


def fit_initial(init: Any, X: TableLike, training: RowSubset) -> Any:
    """Return a copy of `init`, fitted on the training rows of X as it was passed, with classes as codes."""
    model, weights = clone(init, safe=False), training.target.weights
    if training.indices is not None:
        X = X.tocsr()[training.indices] if issparse(X) else _safe_indexing(X, training.indices)
    try:
        model.fit(X, training.target.values[:, 0], **({} if weights is None else {"sample_weight": weights}))
    except (TypeError, ValueError) as error:
        # A pipeline takes any keyword, so the signature would not tell.
        if weights is None or "sample_weight" not in str(error):
            raise
        raise ValueError(
            f"The initial estimator {type(init).__name__} does not support sample weights. "
            "Pass another init, or fit without sample_weight and class_weight."
        ) from error
    return model


def starting_scores(boosting: Boosting, X: TableLike, n_rows: int, n_classes: int) -> Floats:
    """Return the scores before any tree: a column for each row, or one for all."""
    if not boosting.has_estimator:
        return boosting.baseline[:, np.newaxis]
    model, loss = boosting.init, make_loss(boosting.loss, n_classes)
    given = np.asarray(model.predict_proba(X) if n_classes else model.predict(X), np.float64)
    codes = np.asarray(getattr(model, "classes_", range(n_classes)))
    is_valid = given.size == n_rows * max(len(codes), 1) and np.abs(given).max() <= MAX_TARGET
    if not (
        is_valid and (n_classes == 0 or len(codes) == n_classes or np.isin(codes, range(n_classes)).all())
    ):
        wanted = "probability for each row and class" if n_classes else "number for each row"
        raise ValueError(f"init must predict one finite {wanted}, and {type(model).__name__} did not.")
    if isinstance(loss, Poisson) and given.min() <= 0:
        raise ValueError(
            f"init predicted {given.min()}, but loss='poisson' needs positive means. Pass another init."
        )
    if not n_classes:
        return loss.link.to_scores(given.reshape(n_rows)).T
    # A class whose rows all have weight zero is one that the estimator never saw.
    shares = np.zeros((n_rows, max(n_classes, 2)))
    shares[:, slice(n_classes) if len(codes) == n_classes else codes] = given.reshape(n_rows, -1)
    return loss.link.to_scores(shares).T


def constant_estimator(baseline: Floats, loss: Loss, n_columns: int, n_classes: int) -> Any:
    """Return one of scikit-learn's dummies, fitted to predict what the baseline does."""
    from sklearn.dummy import DummyClassifier, DummyRegressor  # Only `init_` needs them.

    prediction = loss.link.to_predictions(baseline[np.newaxis])
    if n_classes:
        X, codes = np.zeros((n_classes, n_columns)), np.arange(n_classes)
        return DummyClassifier(strategy="prior").fit(X, codes, prediction[0, :n_classes])
    settings = {"strategy": "quantile", "quantile": loss.level} if isinstance(loss, SearchedLoss) else {}
    return DummyRegressor(**settings).fit(np.zeros((1, n_columns)), prediction)
