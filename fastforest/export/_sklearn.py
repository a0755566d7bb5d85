"""A fitted model as scikit-learn's class of the same name."""

from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from numbers import Real
from typing import Any, NoReturn, SupportsInt

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import check_random_state, get_tags

from fastforest._engine.tree import Tree
from fastforest._estimator.base import check_model
from fastforest._estimator.tree_view import TreeView
from fastforest._input.columns.encoding import FLOAT32_INTEGERS
from fastforest._input.series import PLURALS
from fastforest._input.targets.labels import Labels, label_table
from fastforest._learners.cart.parameters import count_features
from fastforest._learners.classic.estimators import C45Classifier, ID3Classifier
from fastforest._learners.gradient_boosting.hist import BaseHistBoosting
from fastforest._learners.gradient_boosting.rows import constant_estimator
from fastforest._learners.survival.state import SurvivalState
from fastforest._model.aggregation import Mean, PathLength, Sum, Vote
from fastforest._model.links import Logistic
from fastforest._model.nodes import met_missing, split_features, thresholds
from fastforest.export._portable import PortableModel, read_portable

# Fitted attributes that mean the same in both libraries. Each is copied if the model has it.
SHARED_ATTRIBUTES = (
    "estimator_errors_",
    "estimator_weights_",
    "estimators_features_",
    "feature_names_in_",
    "max_features_",
    "n_classes_",
    "n_estimators_",
    "n_features_in_",
    "n_outputs_",
    "n_trees_per_iteration_",
    "oob_decision_function_",
    "oob_improvement_",
    "oob_prediction_",
    "oob_score_",
    "oob_scores_",
    "train_score_",
)
# What scikit-learn's `fit` sets, in a class that takes `categorical_features`, when all columns are numbers.
WITHOUT_CATEGORIES = ("is_categorical_", "_categorical_counts", "_categorical_encoder", "_preprocessor")
# Classes that scikit-learn lacks, each with the one of its own that predicts in the same way.
NEAREST = {"BalancedRandomForestClassifier": "RandomForestClassifier"}
# The losses of scikit-learn's gradient boosting.
LOSSES = ("squared_error", "absolute_error", "huber", "quantile", "log_loss", "exponential")
FLOAT32_LARGEST = float(np.finfo(np.float32).max)
FLOAT32_SMALLEST = float(np.finfo(np.float32).smallest_subnormal)
# Thresholds that differ by less than this share of their size suggest a count from a distant origin.
CROWDED = 0.01


def to_sklearn(model: Any) -> Any:
    """Convert a fitted model to scikit-learn's class of the same name, with the same trees.

    The result does not need fastforest, and suits tools that accept only scikit-learn's models.
    scikit-learn rounds a table to float32, so the result predicts for X what `model` does for
    ``X.astype("float32")``. A balanced forest becomes a `RandomForestClassifier`.

    Parameters
    ----------
    model : estimator
        A fitted CART tree, forest, bagging, AdaBoost or gradient boosting model, on numbers and booleans.

    Returns
    -------
    estimator
        A fitted scikit-learn model that shares no array with `model`.

    Raises
    ------
    ValueError
        If scikit-learn cannot hold the model: ID3, C4.5, isolation forests and histogram boosting, text,
        categories and times, thresholds too fine for float32, boosting that learned from missing values, the
        Poisson loss of gradient boosting, or members or an `init` that are not trees. The message says which.

    Examples
    --------
    >>> from fastforest import RandomForestRegressor
    >>> forest = RandomForestRegressor(bootstrap=False).fit([[1], [2]], [10, 20])
    >>> to_sklearn(forest).predict([[1.5], [1.6]]).tolist()
    [10.0, 20.0]
    """
    model = check_model(model)
    portable = read_portable(model)
    if isinstance(model._fitted, SurvivalState) or getattr(model, "criterion", None) == "log_rank":
        _refuse("scikit-learn has no survival forest")
    if isinstance(portable.aggregation, PathLength):
        _refuse("scikit-learn's IsolationForest keeps its path lengths in private attributes")
    if isinstance(model, BaseHistBoosting):
        _refuse("scikit-learn's histogram boosting has no public form for its trees")
    converted = _new_counterpart(model)
    _check_columns(portable)
    has_missing = any(met_missing(tree).any() for tree in portable.trees)
    if has_missing and not get_tags(converted).input_tags.allow_nan:
        fault = f"learned from missing values, which scikit-learn's {type(converted).__name__} rejects"
        _refuse(f"This model {fault}", "Fill them in and fit again")
    _check_float32(portable)

    _copy_attributes(model, converted, _in_one_type(portable.classes))
    if isinstance(portable.aggregation, Sum):
        _fill_boosting(model, converted, portable, portable.aggregation)
    elif hasattr(type(model), "estimators_"):
        _fill_members(model, converted, portable)
    else:
        converted.tree_ = _convert_nodes(model.tree_, model.n_features_in_)
    return converted


def _refuse(fault: str, remedy: str = "") -> NoReturn:
    raise ValueError(f"{fault}. {f'{remedy}, or use' if remedy else 'Use'} to_onnx or export_sql.")


def _check_columns(portable: PortableModel) -> None:
    schema, used = portable.schema, set(portable.used_features())
    for position, column in schema.described.items():
        if schema.view(position):
            if position not in used:
                continue
            fault = f"came as text, which the trees test as {schema.feature_names()[position]}"
        elif column.holds not in ("number", "boolean", "nothing"):
            fault = f"holds {PLURALS[column.holds]}"
        elif column.category and position in used:
            fault = "is a category"
        else:
            continue
        fault = f"scikit-learn's trees split only numbers, and {schema._where(position)} {fault}"
        _refuse(fault, "Encode it as numbers and fit again")


def _new_counterpart(model: Any, cls: type | None = None) -> Any:
    """Return `cls`, or scikit-learn's class of the same name, with the model's parameters that it takes."""
    # Imported late, since they would add to the start-up of every other export.
    import sklearn.ensemble
    import sklearn.tree

    name = next(cls.__name__ for cls in type(model).__mro__ if cls.__module__.split(".")[0] == "fastforest")
    name = NEAREST.get(name, name)
    counterpart = cls or getattr(sklearn.tree, name, None) or getattr(sklearn.ensemble, name, None)
    if counterpart is None:
        is_classic = isinstance(model, ID3Classifier | C45Classifier)
        remedy = "Fit a DecisionTreeClassifier" if is_classic else ""
        _refuse(f"scikit-learn has no {name} that could hold these trees", remedy)
    converted = counterpart()
    names = converted.get_params(deep=False).keys() & model.get_params(deep=False).keys()
    copied = names - {"categorical_features", "estimator", "init"}
    parameters = {name: deepcopy(getattr(model, name)) for name in copied}
    if parameters.get("max_samples") is None:  # In scikit-learn 1.6, bagging's default is 1.0 instead.
        parameters.pop("max_samples", None)
    if "learning_rate" in names:  # Boosting's criterion changes nothing, and scikit-learn warns of it.
        parameters.pop("criterion", None)
    if parameters.get("criterion") == "friedman_mse":  # scikit-learn is dropping the name.
        parameters["criterion"] = "squared_error"
    if "estimator" in names:
        parameters["estimator"] = _new_counterpart(model.estimator_)
    if "bootstrap_features" in names:  # scikit-learn's bagging takes fewer forms of these.
        parameters["oob_score"] = bool(model.oob_score)
        if not isinstance(model.max_features, Real):
            parameters["max_features"] = count_features(model.max_features, model.n_features_in_)
    if isinstance(signs := parameters.get("monotonic_cst"), Mapping):
        columns = getattr(model, "feature_names_in_", None)
        parameters["monotonic_cst"] = None if columns is None else [signs.get(name, 0) for name in columns]
    return converted.set_params(**parameters)


def _in_one_type(classes: tuple[Labels, ...]) -> list[Labels]:
    """Return each output's labels in the type of `predict`. scikit-learn casts all to the first output's."""
    if len(classes) < 2:
        return [labels.copy() for labels in classes]
    codes = np.minimum.outer(np.arange(max(map(len, classes))), [len(labels) - 1 for labels in classes])
    table = label_table(classes, codes)
    return [table[: len(labels), output].copy() for output, labels in enumerate(classes)]


def _copy_attributes(model: Any, converted: Any, classes: list[Labels]) -> None:
    for name in SHARED_ATTRIBUTES:
        if (value := getattr(model, name, None)) is not None:
            setattr(converted, name, deepcopy(value))
    if hasattr(converted, "categorical_features"):
        vars(converted).update(dict.fromkeys(WITHOUT_CATEGORIES))
    if classes:
        converted.classes_ = classes[0] if len(classes) == 1 else classes


def _convert_member(member: Any, classes: list[Labels], scale: float = 1.0, cls: type | None = None) -> Any:
    converted = _new_counterpart(member, cls)
    _copy_attributes(member, converted, classes)
    # scikit-learn's ensembles hand their members plain arrays.
    vars(converted).pop("feature_names_in_", None)
    converted.tree_ = _convert_nodes(member.tree_, member.n_features_in_, scale)
    return converted


def _convert_nodes(view: TreeView, n_columns: int, scale: float = 1.0) -> Any:
    from sklearn.tree._tree import NODE_DTYPE, Tree

    nodes = np.zeros(view.node_count, NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = view.children_left, view.children_right
    # scikit-learn widens a float32 input to compare it with a float64 threshold, as we do.
    # So the thresholds need no change.
    shared = "feature", "threshold", "impurity", "n_node_samples", "weighted_n_node_samples"
    for name in (*shared, "missing_go_to_left"):
        nodes[name] = getattr(view, name)
    layout = [n_columns, view.n_classes.copy(), view.n_outputs]
    if "split_kind" in NODE_DTYPE.names:  # From scikit-learn 1.10, where a column of numbers has -1 levels.
        nodes["split_kind"] = view.split_kind
        layout.append(np.full(n_columns, -1, np.intp))
    tree = Tree(*layout)
    sizes = {"max_depth": view.max_depth, "node_count": view.node_count}
    tree.__setstate__(sizes | {"nodes": nodes, "values": view.value * scale})
    return tree


def _fill_members(model: Any, converted: Any, portable: PortableModel) -> None:
    if isinstance(portable.aggregation, Vote) and portable.aggregation.is_absent.any():
        _refuse("scikit-learn's AdaBoostClassifier would count a class that had no weight", "Drop its rows")
    codes = [np.arange(len(labels)) for labels in portable.classes]
    classes = [converted.classes_] if isinstance(portable.aggregation, Vote) else codes
    converted.estimator_ = clone(converted.estimator)
    cls = type(converted.estimator)
    converted.estimators_ = [_convert_member(member, classes, cls=cls) for member in model.estimators_]
    if isinstance(portable.aggregation, Mean):
        converted.n_estimators = len(portable.trees)
        _copy_bags(model, converted)
    if hasattr(converted, "estimators_features_") and len(portable.classes) > 1:
        fault = f"This model has {len(classes)} outputs, but scikit-learn's BaggingClassifier has one"
        _refuse(fault, "Fit a RandomForestClassifier with max_features=None")


def _fill_boosting(model: Any, converted: Any, portable: PortableModel, aggregation: Sum) -> None:
    loss, n_classes = model._loss, sum(map(len, portable.classes))
    if loss.name not in LOSSES or n_classes == 1:
        fault = "a single class" if n_classes == 1 else f"loss={loss.name!r}"
        _refuse(f"scikit-learn's {type(converted).__name__} does not allow {fault}")
    # A warm start may have changed the rate. scikit-learn has only one, so the leaves make up for it.
    rate = float(aggregation.weights.max()) or 1.0
    pairs = zip(model.estimators_.flat, aggregation.weights, strict=True)
    members = np.fromiter((_convert_member(member, [], weight / rate) for member, weight in pairs), object)
    converted.set_params(loss=loss.name, learning_rate=rate, init="zero" if model.init_ == "zero" else None)
    converted.estimators_ = members.reshape(-1, portable.width)
    converted._loss = converted._get_loss(sample_weight=None)
    converted._rng = check_random_state(converted.random_state)  # A warm start goes on with it.
    converted.init_ = constant_estimator(aggregation.baseline, loss, portable.schema.n_columns, n_classes)
    if isinstance(aggregation.link, Logistic) and aggregation.baseline[0] == 0:
        # scikit-learn gives a score of 0 to the second class, and we to the first.
        converted.init_.class_prior_ = 0.5 + np.array([1, -1]) * np.spacing(0.5)


def _copy_bags(model: Any, converted: Any) -> None:
    """Give a converted forest or bagging model, which has its members, the bags of `model`.

    scikit-learn keeps no bags: its `_get_estimators_indices` draws them again from the members' seeds, which
    would give other rows than ours. So the converted model has an attribute that overrides that method.
    """
    sampling = model._fitted.sampling
    if sampling.of_samples:
        return
    bags, n_rows = model.estimators_samples_, sampling.batches[-1].n_rows
    converted._n_samples, converted._sample_weight = n_rows, None
    if hasattr(converted, "estimators_features_"):
        converted._max_samples = len(bags[-1]) if converted.bootstrap else min(len(bags[-1]), n_rows)
        converted._max_features = len(converted.estimators_features_[-1])
        converted._seeds = np.arange(len(bags))
        bags = list(zip(converted.estimators_features_, bags, strict=True))
    elif converted.bootstrap or any(len(bag) != n_rows for bag in bags):
        converted._n_samples_bootstrap = len(bags[-1])
    else:
        return  # Every tree has every row, as scikit-learn will say.
    converted._get_estimators_indices = _bag_getter(dict(zip(converted, bags, strict=True)), converted)


def _bag_getter(bags: dict[Any, Any], ensemble: Any) -> Any:
    """Return a function that yields each member's entry in `bags`, or scikit-learn's draw if it has none.

    The members of a later `fit` have none. The function must unpickle without fastforest, so it is made of
    built-ins. It comes to ``lambda: map(bags.get, ensemble, draw())``.
    """
    draw = partial(type(ensemble)._get_estimators_indices, ensemble)
    return partial(next, map(partial(map, partial(dict.get, bags), ensemble), iter(draw, None)))


def _check_float32(portable: PortableModel) -> None:
    """Refuse a model whose thresholds show that float32 is too coarse for a column.

    A model does not keep its training values, so this uses only the thresholds.
    """
    n_columns = portable.schema.n_columns
    lowest, highest = np.full(n_columns, np.inf), np.full(n_columns, -np.inf)
    merging = np.full(n_columns, np.nan)
    for tree in portable.trees:
        features, all_cuts = split_features(tree), thresholds(tree)
        # The largest float64 stands between a finite value and an infinity, which float32 has too.
        nodes = np.flatnonzero((features >= 0) & (np.abs(all_cuts) < np.finfo(np.float64).max))
        columns, cuts = features[nodes], all_cuts[nodes]
        sizes = np.abs(cuts)
        for at in np.flatnonzero((sizes > FLOAT32_LARGEST) | ((sizes < FLOAT32_SMALLEST) & (sizes > 0))):
            _refuse_split(portable, columns[at], cuts[at], "is outside float32's range")
        if (node := _node_with_an_empty_side(tree, nodes)) is not None:
            fault = "has no float32 between it and an earlier one"
            _refuse_split(portable, features[node], all_cuts[node], fault)
        np.minimum.at(lowest, columns, cuts)
        np.maximum.at(highest, columns, cuts)
        whole = np.floor(cuts)
        below, above = whole.astype(np.float32), (whole + 1).astype(np.float32)
        merges = (sizes > FLOAT32_INTEGERS) & ((below > cuts) | (above <= cuts))
        merging[columns[merges]] = cuts[merges]
    for column in np.flatnonzero(highest - lowest < CROWDED * np.abs(merging)):
        _refuse_split(portable, column, merging[column], "lies between whole numbers that float32 merges")


def _node_with_an_empty_side(tree: Tree, nodes: NDArray[np.intp]) -> int | None:
    """Return a node that partitions the float32 values just as one of its ancestors did, if there is one."""
    features, parents = split_features(tree), tree.parents()
    cuts = thresholds(tree)[nodes]
    nearest = cuts.astype(np.float32)
    floors = np.full(tree.n_nodes, np.nan, np.float32)
    floors[nodes] = np.where(nearest > cuts, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    above = parents[nodes]
    while len(nodes := nodes[above >= 0]):
        above = above[above >= 0]
        same = (floors[nodes] == floors[above]) & (features[nodes] == features[above])
        if same.any():
            return int(nodes[same.argmax()])
        above = parents[above]
    return None


def _refuse_split(portable: PortableModel, column: SupportsInt, threshold: float, fault: str) -> NoReturn:
    split = f"the split of {portable.schema._where(int(column))} at {float(threshold)!r}"
    _refuse(f"scikit-learn compares float32, and {split} {fault}", "Shift or scale the column and fit again")
