"""The descriptions of gradient boosting's own parameters."""

BOOSTING_PARAMETERS = {
    "GradientBoostingClassifier.loss": (
        "{'log_loss', 'exponential'}",
        "What is minimised. 'exponential' is AdaBoost's loss, and needs two classes.",
    ),
    "GradientBoostingRegressor.loss": (
        "{'squared_error', 'absolute_error', 'huber', 'quantile', 'poisson'}",
        "What is minimised. 'absolute_error' aims at the median and 'quantile' at the `alpha` quantile. "
        "'huber' is squared for small errors and absolute for large ones. 'poisson' is for counts and "
        "rates: it needs a target that is never negative, and predicts a positive mean.",
    ),
    "BaseBoosting.learning_rate": (
        "float",
        "The factor on each tree's leaf values. A lower one needs more rounds, and often predicts better. "
        "Under the log, exponential and Poisson losses, a step that would overshoot is shortened.",
    ),
    "BaseBoosting.n_estimators": (
        "int",
        "The most rounds. A round grows one tree, or one for each class if there are more than two.",
    ),
    "subsample": (
        "float",
        "The share of the rows that each round draws, without replacement. Below 1, the rest give the "
        "out-of-bag losses.",
    ),
    "init": (
        "estimator, 'zero' or None",
        "Where the scores start. None takes the best constant. An estimator is cloned, and fitted on X as "
        "it was passed, with classes as indices into `classes_`; a classifier needs `predict_proba`.",
    ),
    "BaseBoosting.alpha": (
        "float",
        "The quantile that 'quantile' predicts, or the share of the errors that 'huber' squares.",
    ),
    "validation_fraction": (
        "float",
        "The share of the rows that early stopping holds out, class by class in a classifier.",
    ),
    "n_iter_no_change": (
        "int or None",
        "Stop once a round's held-out loss is not lower, by more than `tol`, than that of any of this many "
        "rounds before it. None holds out nothing and never stops early.",
    ),
    "tol": ("float", "The fall in held-out loss that early stopping counts as no change."),
    "split_gain": (
        "{'squared_error', 'newton'}",
        "How splits are chosen. 'squared_error' fits the gradients by least squares, as scikit-learn does. "
        "'newton' maximises G² / (H + l2_regularization), for sums of gradients G and Hessians H, as "
        "LightGBM does, with a small floor on a leaf's H. The squared, absolute, Huber and quantile "
        "losses have Hessians of 1.",
    ),
    "max_bins": (
        "int or None",
        "None tries every threshold. Otherwise each numeric column is cut into at most this many bins of "
        "about equal numbers of rows, and thresholds fall between bins. Up to 255 is fastest. Missing "
        "values and categories are never merged.",
    ),
    "l2_regularization": (
        "float",
        "Added to each sum of Hessians, which shrinks the gains and values of light leaves. The absolute, "
        "Huber and quantile losses use it in gains only.",
    ),
    "BaseBoosting.min_weight_fraction_leaf": (
        "float",
        "The least share of the tree's total weight that a split may leave on either side. With "
        "split_gain='newton', weights are multiplied by Hessians.",
    ),
    "BaseBoosting.class_weight": (
        "dict, 'balanced' or None",
        "A factor on each row's weight, by label; a class left out has 1. 'balanced' gives every class the "
        "same total weight, sample weights included.",
    ),
    "BaseBoosting.warm_start": (
        "bool",
        "Whether `fit` keeps the rounds already made and adds more, up to `n_estimators`. On the same "
        "table, the result is the model that a single fit would give. Earlier rounds keep their learning "
        "rate.",
    ),
    "monitor": (
        "callable",
        "Called after each round as ``monitor(i, model, variables)``, with the round's index and the model "
        "so far. If it returns true, fitting stops. The dict has the training rows' `X` (as numbers), `y`, "
        "`sample_weight`, `raw_predictions` and `sample_mask`; `X_val`, `y_val` and `sample_weight_val`; "
        "and `i` and `begin_at_stage`.",
    ),
}
