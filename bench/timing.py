"""Time a fit or a prediction in the same way for every learner."""

from sklearn.base import clone, is_classifier

FIT_ROUNDS = 3
WARM_UP_ROWS = 200


def warm_up(model, X, y):
    """Pay for lazy imports and thread pools before anything is measured."""
    clone(model).fit(X[:WARM_UP_ROWS], y[:WARM_UP_ROWS])


def time_fit(benchmark, model, X, y, **fit_params):
    """Time a new model on a new copy of the input, so that nothing is cached. Return the fitted model."""
    warm_up(model, X, y)
    return benchmark.pedantic(
        lambda fresh, X_copy: fresh.fit(X_copy, y, **fit_params),
        setup=lambda: ((clone(model), X.copy()), {}),
        rounds=FIT_ROUNDS,
    )


def predictor(model):
    return model.predict_proba if is_classifier(model) else model.predict
