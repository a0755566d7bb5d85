"""The description of each shared parameter, written once, and the decorator that puts it in docstrings."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from fastforest._learners.gradient_boosting.docs import BOOSTING_PARAMETERS

Documented = TypeVar("Documented", bound=Callable[..., Any])

WIDTH = 88

# A name's type and description. A key such as "Regressor.criterion" holds for subclasses of that class.
PARAMETERS = {
    **BOOSTING_PARAMETERS,
    "X": (
        "array-like, frame or sparse matrix of shape (n_rows, n_columns)",
        "Numbers, booleans, text, categories, dates, times or durations, any of them with missing values. "
        "Once fitted, a model finds a frame's columns by name.",
    ),
    "y": (
        "array-like or frame of shape (n_rows,) or (n_rows, n_outputs)",
        "Each row's label or target, with no missing values. Labels may be of any type that X may hold, "
        "with up to 65,536 classes an output.",
    ),
    "sample_weight": (
        "array-like of shape (n_rows,)",
        "Finite weights, none negative. A row of weight zero has no effect on the trees.",
    ),
    "groups": (
        "array-like of shape (n_rows,)",
        "A label of any type for each row, such as the subject that it was measured on. Each draw then "
        "takes a whole group, so a row is out of bag only with all its group, and `max_samples` counts "
        "groups.",
    ),
    "quantiles": ("float or array-like of shape (n_quantiles,)", "Numbers from 0 to 1, in any order."),
    "check_input": (
        "bool",
        "Accepted for code written for scikit-learn. A float array needs no costly check here, so input "
        "is checked either way.",
    ),
    "n_estimators": ("int", "The number of trees."),
    "BaseAdaBoost.n_estimators": ("int", "The most members. A perfect or too weak one ends boosting sooner."),
    "AdaBoostClassifier.estimator": (
        "estimator or None",
        "The classifier to boost, whose `fit` must take `sample_weight`. None is a tree of depth 1. Our own "
        "lone trees are grown on a table that is ranked once, and only they can be saved by `save`.",
    ),
    "AdaBoostRegressor.estimator": (
        "estimator or None",
        "The regressor to boost. None is a tree of depth 3. Our own lone trees are grown on a table that is "
        "ranked once, and only they can be saved by `save`.",
    ),
    "BaseAdaBoost.learning_rate": (
        "float",
        "A factor on each member's weight, and so on how far the rows' weights move. A lower one needs more "
        "members.",
    ),
    "AdaBoostRegressor.loss": (
        "{'linear', 'square', 'exponential'}",
        "A row's loss, from its absolute error e as a share of the largest: e, its square, or 1 - exp(-e).",
    ),
    "BaseAdaBoost.categorical_features": (
        "'from_dtype', array-like or None",
        "Names, indices or a boolean mask of the columns, such as integer codes, to treat as categories "
        "besides those of text or category type. They replace the estimator's own.",
    ),
    "Classifier.criterion": (
        "{'gini', 'entropy', 'log_loss'}",
        "The impurity that splits reduce. 'log_loss' is another name for 'entropy', which is in bits.",
    ),
    "Regressor.criterion": (
        "{'squared_error', 'absolute_error', 'poisson'}",
        "The impurity that splits reduce: the variance; the mean distance from the median, which leaves "
        "then predict; or half the Poisson deviance, for counts and rates. 'poisson' needs a target that "
        "is never negative, and makes no child whose targets are all zero.",
    ),
    "splitter": (
        "{'best', 'random'}",
        "'best' tries every threshold of a column. 'random' tries one, drawn uniformly between the "
        "column's least and greatest values in the node.",
    ),
    "max_depth": ("int or None", "The most splits on any path from the root. None sets no limit."),
    "min_samples_split": (
        "int or float",
        "A node with fewer rows becomes a leaf. A float is a fraction of the rows of positive weight, "
        "rounded up.",
    ),
    "min_samples_leaf": (
        "int or float",
        "The fewest rows that a split may leave on either side. A float is a fraction of the rows of "
        "positive weight, rounded up.",
    ),
    "C45Classifier.min_samples_leaf": (
        "int or float",
        "A test needs two branches of at least this weight, which without weights is a number of rows. A "
        "float is a weight too, not a fraction. It is J48's -M.",
    ),
    "confidence": (
        "float",
        "The confidence factor of pruning, in (0, 0.5]. A lower one prunes more. It is J48's -C.",
    ),
    "prune": (
        "bool",
        "Whether to prune by estimated errors, with subtree raising. A subtree that makes no fewer training "
        "errors than a leaf is collapsed either way. False is J48's -U.",
    ),
    "min_value_gap": (
        "float",
        "A column is cut only between neighbouring values that are more than this apart. J48 uses 1e-5, "
        "which leaves columns of a smaller scale unused.",
    ),
    "min_weight_fraction_leaf": (
        "float",
        "The least share of the tree's total weight that a split may leave on either side.",
    ),
    "max_features": (
        "int, float, {'sqrt', 'log2'} or None",
        "How many columns each node draws: a count, a fraction, a function of the number of columns, or "
        "None for all. If all those drawn are constant in the node, it draws on until one varies.",
    ),
    "max_leaf_nodes": (
        "int or None",
        "The most leaves in a tree. With a limit, the split that gains most is always made next.",
    ),
    "min_impurity_decrease": (
        "float",
        "The least gain for which a node is split. The gain is the fall in impurity times the node's "
        "share of the tree's total weight.",
    ),
    "ccp_alpha": (
        "float",
        "The price of a leaf in cost-complexity pruning. A subtree that gains no more than this for each "
        "leaf it adds is collapsed. Zero turns pruning off.",
    ),
    "class_weight": (
        "dict, list of dict, 'balanced' or None",
        "A factor on each row's weight, by label; a class left out has 1. 'balanced' gives every class the "
        "same total weight, sample weights included. Several outputs take a dict each, and their factors "
        "are multiplied.",
    ),
    "BaseForest.class_weight": (
        "dict, list of dict, {'balanced', 'balanced_subsample'} or None",
        "A factor on each row's weight, by label; a class left out has 1. 'balanced' gives every class the "
        "same total weight, sample weights included. 'balanced_subsample' also evens out each tree's own "
        "draws exactly. Several outputs take a dict each, and their factors are multiplied.",
    ),
    "monotonic_cst": (
        "array-like of shape (n_columns,), dict or None",
        "For each column, 1 if the prediction must never fall as the column rises, -1 if it must never "
        "rise, and 0 for no constraint. A dict is by column name, with 0 for those left out. For a "
        "classifier the prediction is the probability of ``classes_[1]``. It needs one output and at most "
        "two classes, and does not apply to unordered categories or to missing values.",
    ),
    "categorical_features": (
        "'from_dtype', array-like or None",
        "Text and unordered category columns are split into two sets of levels. Names, indices or a "
        "boolean mask mark other columns, such as integer codes, to be split in that way too.",
    ),
    "ClassicTree.categorical_features": (
        "'from_dtype', array-like or None",
        "Text, boolean and unordered category columns get a branch for each level. Names, indices or a "
        "boolean mask mark other columns, such as integer codes, to be split in that way too.",
    ),
    "ClassicTree.class_weight": (
        "dict, 'balanced' or None",
        "A factor on each row's weight, by label; a class left out has 1. 'balanced' gives every class the "
        "same total weight, sample weights included.",
    ),
    "bootstrap": (
        "bool",
        "Whether each tree draws its rows with replacement, in proportion to their weights. If false, "
        "every tree takes each row once, with its weight.",
    ),
    "max_samples": (
        "int, float or None",
        "The number of draws in a bootstrap. A float is a multiple of the rows of positive weight, or of "
        "their groups if `fit` is given any, and None is 1.0.",
    ),
    "BaseBagging.estimator": (
        "estimator or None",
        "What each member is a copy of. None is a fully grown CART tree. fastforest's lone trees grow in "
        "threads on a table that is ranked once. Any other estimator is fitted through joblib on the "
        "table as it was given, and the model can then be pickled but not saved.",
    ),
    "BaseBagging.n_estimators": ("int", "The number of members."),
    "BaseBagging.max_samples": (
        "int, float or None",
        "How many rows each member draws, or groups if `fit` is given any. A float is a multiple of those "
        "of positive weight, and None is 1.0.",
    ),
    "BaseBagging.max_features": (
        "int, float, {'sqrt', 'log2'} or None",
        "How many columns each member draws, once: a count, a fraction, a function of the number of "
        "columns, or None for all.",
    ),
    "BaseBagging.bootstrap": (
        "bool",
        "Whether rows are drawn with replacement. Either way a row's chance follows its weight, unless "
        "every member takes every row, which then keeps its weight.",
    ),
    "bootstrap_features": ("bool", "Whether columns are drawn with replacement."),
    "BaseBagging.n_jobs": (
        "int or None",
        "The number of threads or, for an estimator that goes through joblib, of its workers. It never "
        "changes the result. None takes all usable cores for fastforest's trees, and joblib's default "
        "otherwise. -1 is all cores, -2 all but one, and so on.",
    ),
    "BaseBagging.categorical_features": (
        "'from_dtype', array-like or None",
        "Names, indices or a boolean mask of the columns, such as integer codes, to treat as categories "
        "besides those of text or category type. They replace the tree's own, and need one of our trees.",
    ),
    "fit_params": ("dict", "Keywords for the members' `fit`, by scikit-learn's metadata routing."),
    "params": ("dict", "Keywords for the members' method, by scikit-learn's metadata routing."),
    "oob_score": (
        "bool or callable",
        "Whether to score each training row with the trees that did not draw it, by accuracy or R². A "
        "function of (y_true, y_pred) replaces that measure; as in scikit-learn, it is given classes as "
        "indices into `classes_`.",
    ),
    "keep_targets": (
        "bool",
        "Whether to keep the training targets of each leaf and calibrate them, for `predict_quantiles` and "
        "prediction intervals. It needs one output, a longer fit, and 4 bytes a row and 12 a node.",
    ),
    "warm_start": (
        "bool",
        "Whether `fit` keeps the trees already grown and adds more, up to `n_estimators`. On the same "
        "table, the result is the forest that a single fit would give.",
    ),
    "random_state": (
        "int, RandomState or None",
        "The source of all random draws. An integer gives the same model at any number of threads.",
    ),
    "BaseTree.random_state": (
        "int, RandomState or None",
        "The source of random columns and thresholds. A tree that tries every threshold of every column "
        "ignores it: ties go to the lowest column, then the lowest threshold.",
    ),
    "n_jobs": (
        "int or None",
        "The number of threads, which never changes the result. None takes all usable cores, obeying "
        "OMP_NUM_THREADS, threadpoolctl and CPU quotas. -1 is all cores, -2 all but one, and so on.",
    ),
    "verbose": ("int", "If positive, `fit` shows a progress bar on standard error."),
}


def documented(target: Documented) -> Documented:
    """Replace ``{parameters}`` in a class's or method's docstring with a section built from its signature."""
    if target.__doc__ is None:  # Python was started with -OO.
        return target
    scopes = [f"{base.__name__}." for base in getattr(target, "__mro__", ())] + [""]
    lines = ["Parameters", "----------"]
    for name, parameter in inspect.signature(target).parameters.items():
        if name == "self":
            continue
        kind, description = next(PARAMETERS[scope + name] for scope in scopes if scope + name in PARAMETERS)
        default = "" if parameter.default is parameter.empty else f", default={parameter.default!r}"
        stars = "**" if parameter.kind is parameter.VAR_KEYWORD else ""
        lines.append(f"{stars}{name} : {kind}{default}")
        lines += textwrap.wrap(description, WIDTH, initial_indent="    ", subsequent_indent="    ")
    target.__doc__ = inspect.cleandoc(target.__doc__).replace("{parameters}", "\n".join(lines))
    return target
