"""The description of each shared parameter, written once, and how descriptions get into docstrings."""

import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar

Documented = TypeVar("Documented", bound=Callable[..., Any])
# Each parameter's type and description.
Descriptions: TypeAlias = Mapping[str, tuple[str, str]]

WIDTH = 88

# The `_descriptions` of a class and of its bases come before these.
PARAMETERS = """
X : array-like, frame or sparse matrix of shape (n_rows, n_columns)
    Numbers, booleans, text, categories, dates, times or durations, any of them with missing values. Once
    fitted, a model finds a frame's columns by name.
y : array-like or frame of shape (n_rows,) or (n_rows, n_outputs)
    Each row's label or target, with no missing values. Labels may be of any type that X may hold, with up to
    65,536 classes an output.
sample_weight : array-like of shape (n_rows,)
    Finite weights, none negative. A row of weight zero has no effect on the trees.
groups : array-like of shape (n_rows,)
    A label of any type for each row, such as the subject that it was measured on. Each draw then takes a
    whole group, so a row is out of bag only with all its group, and `max_samples` counts groups.
quantiles : float or array-like of shape (n_quantiles,)
    Numbers from 0 to 1, in any order.
check_input : bool
    Accepted for code written for scikit-learn. A float array needs no costly check here, so input is checked
    either way.
n_estimators : int
    The number of trees.
max_depth : int or None
    The most splits on any path from the root. None sets no limit.
min_samples_split : int or float
    A node with fewer rows becomes a leaf. A float is a fraction of the rows of positive weight, rounded up.
min_samples_leaf : int or float
    The fewest rows that a split may leave on either side. A float is a fraction of the rows of positive
    weight, rounded up.
min_weight_fraction_leaf : float
    The least share of the tree's total weight that a split may leave on either side.
max_features : int, float, {'sqrt', 'log2'} or None
    How many columns each node draws: a count, a fraction, a function of the number of columns, or None for
    all. If all those drawn are constant in the node, it draws on until one varies.
max_leaf_nodes : int or None
    The most leaves in a tree. With a limit, the split that gains most is always made next.
min_impurity_decrease : float
    The least gain for which a node is split. The gain is the fall in impurity times the node's share of the
    tree's total weight.
ccp_alpha : float
    The price of a leaf in cost-complexity pruning. A subtree that gains no more than this for each leaf it
    adds is collapsed. Zero turns pruning off.
class_weight : dict, list of dict, 'balanced' or None
    A factor on each row's weight, by label; a class left out has 1. 'balanced' gives every class the same
    total weight, sample weights included. Several outputs take a dict each, and their factors are multiplied.
monotonic_cst : array-like of shape (n_columns,), dict or None
    For each column, 1 if the prediction must never fall as the column rises, -1 if it must never rise, and 0
    for no constraint. A dict is by column name, with 0 for those left out. For a classifier the prediction is
    the probability of ``classes_[1]``. It needs one output and at most two classes, and does not apply to
    unordered categories or to missing values.
categorical_features : 'from_dtype', array-like or None
    Text and unordered category columns are split into two sets of levels. Names, indices or a boolean mask
    mark other columns, such as integer codes, to be split in that way too.
bootstrap : bool
    Whether each tree draws its rows with replacement, in proportion to their weights. If false, every tree
    takes each row once, with its weight.
max_samples : int, float or None
    The number of draws in a bootstrap. A float is a multiple of the rows of positive weight, or of their
    groups if `fit` is given any, and None is 1.0.
fit_params : dict
    Keywords for the members' `fit`, by scikit-learn's metadata routing.
params : dict
    Keywords for the members' method, by scikit-learn's metadata routing.
oob_score : bool or callable
    Whether to score each training row with the trees that did not draw it, by accuracy or R². A function of
    (y_true, y_pred) replaces that measure; as in scikit-learn, it is given classes as indices into
    `classes_`.
warm_start : bool
    Whether `fit` keeps the trees already grown and adds more, up to `n_estimators`. On the same table, the
    result is the forest that a single fit would give.
random_state : int, RandomState or None
    The source of all random draws. An integer gives the same model at any number of threads.
n_jobs : int or None
    The number of threads, which never changes the result. None takes all usable cores, obeying
    OMP_NUM_THREADS, threadpoolctl and CPU quotas. -1 is all cores, -2 all but one, and so on.
verbose : int
    If positive, `fit` shows a progress bar on standard error.
"""
# For the classes that learn a single output.
ONE_OUTPUT = """
class_weight : dict, 'balanced' or None
    A factor on each row's weight, by label; a class left out has 1. 'balanced' gives every class the same
    total weight, sample weights included.
"""
ATTRIBUTES = """
classes_ : ndarray of shape (n_classes,)
    The labels, sorted; with several outputs, a list of each one's.
estimators_samples_ : list of ndarray
    The rows that each member drew.
feature_importances_ : ndarray of shape (n_columns,)
    Each column's share of the decrease in impurity, averaged over the trees.
feature_names_in_ : ndarray of shape (n_columns,)
    The column names, after fitting on a frame that has them.
is_categorical_ : ndarray of shape (n_columns,) or None
    Which columns were read as categories.
max_features_ : int
    The number of columns that a node draws.
n_classes_ : int
    The number of classes; with several outputs, that of each.
n_features_in_ : int
    The number of columns.
n_outputs_ : int
    The number of outputs.
oob_decision_function_ : ndarray of shape (n_rows, n_classes) or (n_rows, n_classes, n_outputs)
    With `oob_score`, each training row's out-of-bag probabilities: NaN if every member drew it.
oob_prediction_ : ndarray of shape (n_rows,) or (n_rows, n_outputs)
    With `oob_score`, each training row's out-of-bag prediction: NaN if every member drew it.
oob_score_ : float
    With `oob_score`, the score of the rows that have an out-of-bag prediction.
tree_ : TreeView
    The nodes, as read-only arrays. Follow them with ``tree_.children(node)``.
"""
# What several methods return, by the name that follows ``{sections: ``.
RETURNS = """
self : self
    The fitted model.
labels : ndarray of shape (n_rows,)
    Labels from `classes_`.
probabilities : ndarray of shape (n_rows, n_classes)
    One column for each of `classes_`.
anomalies : ndarray of shape (n_rows,)
    -1 for an anomaly, and 1 for any other row.
curves : ndarray of shape (n_rows,) or (n_rows, n_times)
    By default a function of time for each row, whose `x` and `y` hold its times and values.
"""


def parse_entries(text: str) -> dict[str, tuple[str, str]]:
    """Return the type and description of each name in some numpydoc entries. A later one wins."""
    entries = re.findall(r"^(\S.*?) : (.*)((?:\n .*)+)", textwrap.dedent(text), re.MULTILINE)
    return {
        name: (kind, " ".join(words.split())) for names, kind, words in entries for name in names.split(", ")
    }


_SHARED, _RETURNS = parse_entries(PARAMETERS + ATTRIBUTES), parse_entries(RETURNS)


def document_class(cls: Any) -> None:
    """Complete the docstrings of an estimator and its plain methods, from its and its bases' `_descriptions`.

    ``{parameters}`` and ``{attributes}`` become those sections. ``{sections: name}`` is ``{parameters}`` and
    an entry of `RETURNS`. A bare ``{sections}`` takes the overridden method's instead.
    """
    descriptions = _SHARED | parse_entries("" if cls._several_outputs else ONE_OUTPUT)
    for base in reversed(cls.__mro__):
        descriptions |= parse_entries(vars(base).get("_descriptions", ""))
    documented(cls, descriptions)
    if cls.__doc__ and "{attributes}" in cls.__doc__:
        # The class's own entries are right below it. The other attributes that it has follow them.
        before, own, after = _split_at("{attributes}", cls.__doc__)
        fitted = sorted(name for name in descriptions if name.endswith("_") and hasattr(cls, name))
        lines = (line for name in fitted if name not in own for line in _entry(name, *descriptions[name]))
        cls.__doc__ = before + "\n".join(["Attributes", "----------", *own.values(), *lines]) + after
    for method in filter(inspect.isfunction, vars(cls).values()):
        if method.__doc__ and (found := re.search(r"\{sections(?:: (\w+))?\}", method.__doc__)):
            heading = "Yields\n------" if inspect.isgeneratorfunction(method) else "Returns\n-------"
            returns = (
                "\n    ".join(_RETURNS[found[1]]) if found[1] else _inherited_returns(cls, method.__name__)
            )
            sections = f"{{parameters}}\n\n{heading}\n{returns}"
            method.__doc__ = inspect.cleandoc(method.__doc__).replace(found[0], sections)
        documented(method, descriptions)


def _inherited_returns(cls: type, name: str) -> str:
    overridden = next(vars(base)[name] for base in cls.__mro__[1:] if name in vars(base))
    return overridden.__doc__.partition("\nReturns\n-------\n")[2]


def documented(target: Documented, descriptions: Descriptions = _SHARED) -> Documented:
    """Replace ``{parameters}`` in a class's or method's docstring with a section built from its signature.

    Entries on the lines right below it are the target's own, and take the place of the shared ones.
    """
    if target.__doc__ is None or "{parameters}" not in target.__doc__:
        return target
    before, own, after = _split_at("{parameters}", target.__doc__)
    lines = ["Parameters", "----------"]
    for name, parameter in inspect.signature(target).parameters.items():
        if name == "self":
            continue
        if name in own:
            lines.append(own[name])
            continue
        kind, description = descriptions[name]
        default = "" if parameter.default is parameter.empty else f", default={parameter.default!r}"
        stars = "**" if parameter.kind is parameter.VAR_KEYWORD else ""
        lines += _entry(stars + name, kind + default, description)
    target.__doc__ = before + "\n".join(lines) + after
    return target


def documented_with(descriptions: Descriptions) -> Callable[[Documented], Documented]:
    """Return `documented` as a decorator for functions that share other descriptions."""
    return lambda target: documented(target, descriptions)


def shorten_signatures() -> None:
    """Leave the annotations out of what `help` shows of all that has a numpydoc section, and of its methods.

    The docstrings give the types in words, whereas NumPy's aliases expand to hundreds of characters.
    """
    modules = [vars(module) for name, module in list(sys.modules.items()) if name.startswith("fastforest.")]
    public = {item for names in modules for item in names.values() if _has_sections(item)}
    classes = {base for item in filter(inspect.isclass, public) for base in item.__mro__}
    members = (member for cls in classes for member in vars(cls).values())
    for function in filter(_is_our_function, map(inspect.unwrap, [*public, *members])):
        plain = [own.replace(annotation=own.empty) for own in inspect.signature(function).parameters.values()]
        function.__signature__ = inspect.Signature(plain)


def _is_our_function(item: Any) -> bool:
    return inspect.isfunction(item) and str(item.__module__).startswith("fastforest.")


def _has_sections(item: Any) -> bool:
    return (inspect.isclass(item) or inspect.isfunction(item)) and "\n---" in (inspect.getdoc(item) or "")


def _split_at(marker: str, docstring: str) -> tuple[str, dict[str, str], str]:
    """Return the text before a marker, the entries right below it by name, and the text after those."""
    before, _, rest = inspect.cleandoc(docstring).partition(marker)
    entries, gap, after = rest.partition("\n\n")
    own = {entry.split()[0]: entry for entry in re.findall(r"^\S.*(?:\n .*)*", entries, re.MULTILINE)}
    return before, own, gap + after


def _entry(name: str, kind: str, description: str) -> list[str]:
    lines = textwrap.wrap(description, WIDTH, initial_indent="    ", subsequent_indent="    ")
    return [f"{name} : {kind}", *lines]
