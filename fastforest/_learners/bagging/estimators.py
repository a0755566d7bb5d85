"""Bagging. Our own trees grow in the engine, and all other members are fitted through joblib."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import repeat
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.base import clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import delayed

from fastforest._engine.data.bags import tree_seeds
from fastforest._engine.data.specs import Bags, Target
from fastforest._estimator.base import Classifier, Probabilities, Regressor
from fastforest._estimator.checks import BOOLEAN, NONE, Choices, check_parameters, is_integer
from fastforest._estimator.docs import documented
from fastforest._estimator.saving import REGISTRY
from fastforest._estimator.snapshots import cached_view, on_snapshot
from fastforest._estimator.state import NO_TREES, FittedState
from fastforest._input.columns.learning import lists_columns
from fastforest._input.schema import Schema, TableLike, match_table
from fastforest._input.targets.labels import Labels
from fastforest._input.targets.values import warn_of_column
from fastforest._input.targets.weights import ClassWeight, read_weights
from fastforest._learners.bagged.base import (
    Bagged,
    Classes,
    FitArguments,
    FitPlan,
    GrowMembers,
    out_of_bag_predictions,
    out_of_bag_probabilities,
)
from fastforest._learners.bagged.out_of_bag import Metric
from fastforest._learners.bagged.sampling import Sampling
from fastforest._learners.bagged.state import BAGGED_PARTS, BaggedState
from fastforest._learners.bagging.members import Answer, Params, answers, fit_all, fit_member, prediction
from fastforest._learners.cart.estimators import BaseTree
from fastforest._learners.cart.parameters import CategoricalFeatures, RandomStateLike, count_features
from fastforest._learners.ensemble.base import ESTIMATOR, MetaEnsemble, has_tags
from fastforest._learners.ensemble.state import FOREIGN, TREE_PARAMETERS, ForeignMembers, tree_classes
from fastforest._storage.records import choice, field_table

TREE_CLASS = field_table(
    "tree_class",
    REGISTRY.get,
    choice(
        "name",
        lambda known: [cls.__name__ for cls in tree_classes(known["classes"]).values()],
        "its trees are of an unknown class",
    ).of("__name__"),
    field="grown_as",
)


@dataclass(frozen=True, kw_only=True)
class BaggingState(BaggedState):
    """The state of bagging."""

    # The class of the trees. None if the members are other estimators.
    grown_as: type[BaseTree] | None = None
    foreign: ForeignMembers | None = None

    parts = (*FittedState.parts, *BAGGED_PARTS, TREE_CLASS, FOREIGN, TREE_PARAMETERS)
    member_parts = BAGGED_PARTS

    @property
    def tree_class(self) -> type[BaseTree]:
        """The class as which each tree is shown."""
        return self.grown_as or super().tree_class

    def with_members(self, members: tuple[Any, ...]) -> Self:
        """Return the state with these trees or, if it is of other estimators, with these."""
        if self.foreign:
            return replace(self, foreign=ForeignMembers(members, self.foreign.width))
        return super().with_members(members)

    def check(self) -> None:
        """Refuse a tree that is not of its class, or tests a column that it did not draw."""
        super().check()
        self.check_splits()
        self.check_columns(self.sampling.columns(self.schema.n_columns))


class BaseBagging(MetaEnsemble, Bagged):
    """What bagged classifiers and regressors share."""

    _state_class = BaggingState
    _fitted: BaggingState
    _choices: ClassVar[Choices] = {"estimator": (ESTIMATOR, NONE), "bootstrap_features": (BOOLEAN,)}
    _descriptions = """
    estimator : estimator or None
        What each member is a copy of. None is a fully grown CART tree. fastforest's single trees grow in
        threads on a table that is ranked once. Any other estimator is fitted through joblib on the table as
        it was given, and the model can then be pickled but not saved.
    n_estimators : int
        The number of members.
    max_samples : int, float or None
        How many rows each member draws, or groups if `fit` is given any. A float is a multiple of those of
        positive weight, and None is 1.0.
    max_features : int, float, {'sqrt', 'log2'} or None
        How many columns each member draws, once: a count, a fraction, a function of the number of columns, or
        None for all.
    bootstrap : bool
        Whether rows are drawn with replacement. Either way a row's chance follows its weight, unless every
        member takes every row, which then keeps its weight.
    n_jobs : int or None
        The number of threads or, for an estimator that goes through joblib, of its workers. It never changes
        the result. None takes all usable cores for fastforest's trees, and joblib's default otherwise. -1 is
        all cores, -2 all but one, and so on.
    categorical_features : 'from_dtype', array-like or None
        Names, indices or a boolean mask of the columns, such as integer codes, to treat as categories besides
        those of text or category type. They replace the tree's own, and need one of our trees.
    bootstrap_features : bool
        Whether columns are drawn with replacement.
    estimator_ : estimator
        An unfitted copy of `estimator`, or the default tree.
    estimators_ : tuple of estimators
        The fitted members.
    estimators_features_ : list of ndarray
        The columns that each member drew.
    feature_importances_ : ndarray of shape (n_columns,)
        For fastforest's trees, each column's share of the decrease in impurity, averaged over them.
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float | str | None = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool | Metric = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        categorical_features: CategoricalFeatures = "from_dtype",
    ) -> None:
        self._keep_parameters(locals())

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **fit_params: Any,
    ) -> Self:
        """Fit the members. If this fails or is interrupted, an ensemble fitted earlier stays as it was.

        {sections: self}
        """
        return self._fit(FitArguments(X, y, sample_weight, groups, **fit_params))

    def _check_fit(self) -> None:
        check_parameters(self, self._choices)
        self._check_out_of_bag()
        tree_class = type(self._template) if self._grows_trees else None
        if self._earlier and self._fitted.grown_as is not tree_class:
            before = (self._fitted.grown_as or type(self.estimators_[0])).__name__
            raise ValueError(
                f"warm_start cannot add a {type(self._template).__name__} to members of the class {before}. "
                "Keep the class of estimator, or set warm_start=False to begin again."
            )
        if self._grows_trees:
            check_parameters(self._template, self._template._choices)
        elif lists_columns(self.categorical_features):
            raise ValueError(
                f"categorical_features is for fastforest's trees, but estimator is a "
                f"{type(self.estimator).__name__}. Leave it at its default, and tell the estimator itself."
            )

    def _plan(self, given: FitArguments, earlier: BaggedState | None) -> FitPlan:
        template, params = self._template, given.params
        may_route_groups = given.groups is not None and get_config()["enable_metadata_routing"]
        if may_route_groups and get_routing_for_object(template).consumes("fit", ["groups"]):
            params = {**params, "groups": given.groups}
        params = self._route("fit", params)
        schema, table = self._read_table(given.X, earlier)
        target, classes = self._members_target(given, params, table.shape[0], earlier)
        sampling, added = self._draws(target, classes, schema.n_columns, given.groups, earlier)
        state = BaggingState(schema, classes, NO_TREES, schema.n_columns, sampling=sampling)
        if not self._grows_trees:
            state = replace(state, foreign=ForeignMembers((), target.width))
            return FitPlan(state, table, target, added, params=params)
        # The tree's own max_features is a share of the columns that it drew.
        n_drawn = self._column_bags(schema.n_columns).n_draws or schema.n_columns
        per_node = count_features(getattr(template, "max_features", None), n_drawn)
        rules = replace(template._tree_rules(schema, target, in_ensemble=True), max_features=per_node)
        state = replace(state, max_features=per_node, grown_as=type(template))
        return FitPlan(state, table, target, added, rules)

    def _members_target(
        self, given: FitArguments, params: Params, n_rows: int, earlier: BaggedState | None
    ) -> tuple[Target, Classes]:
        """Read the target as our tree would, or else check that other members can learn it."""
        if self._grows_trees:
            weights = read_weights(given.sample_weight, n_rows)
            if (aliased := read_weights(params.get("sample_weight"), n_rows)) is not None:
                # The tree asked for weights under another name.
                weights = aliased if weights is None else aliased * weights
            return self._template._read_target(given.y, weights, n_rows, earlier)
        target, classes = self._read_target(given.y, given.sample_weight, n_rows, earlier)
        if len(classes) > 1:
            raise ValueError(
                f"y has {len(classes)} outputs, but a bagged {type(self.estimator).__name__} learns "
                "only one. Fit a model for each, or bag fastforest's DecisionTreeClassifier."
            )
        if not get_tags(self).target_tags.multi_output:
            warn_of_column(given.y)
        return target, classes

    def _grower(self, plan: FitPlan) -> GrowMembers:
        if self._grows_trees:
            return super()._grower(plan)
        target = plan.sampling.batches[-1].tree_target(plan.target)
        fit = partial(delayed(fit_member), self.estimator, plan.table, target, plan.params)

        def grow(positions: range, progress: Callable[[int], object] | None) -> tuple[Any, ...]:
            own = plan.sampling_of(positions)
            seeds = tree_seeds(own.seed, positions.start, positions.stop).tolist()
            calls = map(fit, seeds, own.counts(), _listed_columns(own, plan.state.schema))
            return fit_all(calls, self._n_workers, progress)

        return grow

    def _out_of_bag_values(self, plan: FitPlan, state: BaggedState) -> NDArray[np.float64]:
        if state.trees:
            return super()._out_of_bag_values(plan, state)
        left_out = (np.flatnonzero(~seen) for seen in plan.sampling.seen())
        bags = zip(state.members, left_out, _listed_columns(plan.sampling, state.schema), strict=True)
        parts = ((member, rows, columns) for member, rows, columns in bags if len(rows))
        answer, n_rows = partial(prediction, n_classes=sum(state.n_classes), params={}), plan.table.shape[0]
        sums, n_votes = np.zeros((n_rows, state.width)), np.zeros((n_rows, 1))
        for rows, values in answers(answer, plan.table, parts, self._n_workers):
            sums[rows] += values
            n_votes[rows] += 1
        return sums / np.where(n_votes > 0, n_votes, np.nan)

    @property
    def _n_workers(self) -> int | None:
        # Starting processes costs more than most fits, so None is left to joblib.
        return None if self.n_jobs is None else self._n_threads

    def _column_bags(self, n_columns: int) -> Bags:
        if is_integer(self.max_features) and cast("int", self.max_features) > n_columns:
            raise ValueError(
                f"max_features is {self.max_features}, but X has only {n_columns} columns. Lower it."
            )
        n_draws = count_features(self.max_features, n_columns)
        if n_draws == n_columns and not self.bootstrap_features:
            return Bags()
        return Bags(n_draws, replace=bool(self.bootstrap_features))

    def _answers(self, X: TableLike, answer: Answer) -> Iterator[NDArray[np.float64]]:
        table, parts = match_table(self._fitted.schema, X), zip(self, repeat(None), self.estimators_features_)
        return (values for _, values in answers(answer, table, parts, self._n_workers))

    def _mean_answer(self, X: TableLike, params: Params) -> NDArray[np.float64]:
        answer = partial(prediction, n_classes=sum(self._fitted.n_classes), params=params)
        return reduce(np.add, self._answers(X, answer)) / len(self)

    def _route(self, caller: str, params: dict[str, Any]) -> dict[str, Any]:
        """Return what the members' method asks for among a caller's keywords."""
        if not params:
            return {}
        if not get_config()["enable_metadata_routing"]:
            raise ValueError(
                f"{caller} got {sorted(params)}, which can reach the members only by metadata routing. "
                "Call sklearn.set_config(enable_metadata_routing=True), and have the estimator request them."
            )
        return dict(process_routing(self, caller, **params).estimator[self._callees()[caller]])

    def _callees(self) -> dict[str, str]:
        """Return the members' method that each of the ensemble's calls."""
        return {"fit": "fit", "predict": "predict"}

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the router that hands keywords on to `estimator`, and `sample_weight` to the ensemble."""
        mapping = MethodMapping()
        for caller, callee in self._callees().items():
            mapping.add(caller=caller, callee=callee)
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(estimator=self._template, method_mapping=mapping)

    @property
    def estimator_(self) -> Any:
        """An unfitted copy of `estimator`, or the default tree."""
        self._fitted  # noqa: B018  A fitted attribute must be absent before fit.
        return clone(self._template)

    @property
    @cached_view
    def estimators_(self) -> tuple[Any, ...]:
        """The fitted members. Each takes the columns in its entry of `estimators_features_`.

        fastforest's trees are views, made on first use, that predict the ensemble's labels. Any other
        classifier predicts indices into `classes_`.
        """
        if self._fitted.foreign:
            return self._fitted.members
        state, pools = self._fitted, self.estimators_features_
        members = tuple(self._fitted_trees(state.sampling.seed, state.classes, pools))
        for member, pool in zip(members, pools, strict=True):
            if member._fitted.schema is not state.schema:
                _narrow_parameters(member, member._fitted.schema, pool)
        return members

    @property
    def estimators_features_(self) -> list[NDArray[np.intp]]:
        """The columns that each member drew, in ascending order.

        A column is repeated for each of its draws, unless the table was a frame, which cannot hold it twice.
        """
        return list(_listed_columns(self._fitted.sampling, self._fitted.schema))

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the decrease in impurity. Present only for fastforest's trees."""
        if self._fitted.foreign:
            raise AttributeError(
                "feature_importances_ exists only when the members are fastforest's trees. "
                "Use sklearn.inspection.permutation_importance."
            )
        return super().feature_importances_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if has_tags(self._template):
            several = get_tags(self._template).target_tags.multi_output
            if tags.classifier_tags:
                several = tags.classifier_tags.multi_label = several and self._grows_trees
            tags.target_tags.multi_output = several
        return tags


def _listed_columns(sampling: Sampling, schema: Schema) -> Iterator[NDArray[np.intp]]:
    pools = sampling.columns(schema.n_columns)
    return pools if schema.names is None and schema.labels is None else map(np.unique, pools)


def _narrow_parameters(member: Any, schema: Schema, pool: NDArray[np.intp]) -> None:
    """Restate a tree's parameters that speak of the whole table's columns for its own."""
    if not (member.categorical_features is None or isinstance(member.categorical_features, str)):
        member.categorical_features = [at for at in range(len(pool)) if schema.column(at).kind == "nominal"]
    signs = getattr(member, "monotonic_cst", None)
    if isinstance(signs, Mapping):
        member.monotonic_cst = {name: signs[name] for name in schema.names or () if name in signs}
    elif signs is not None:
        member.monotonic_cst = np.asarray(signs)[pool].tolist()


def _has_decision_function(model: BaseBagging) -> bool:
    member = state.members[0] if (state := model._state) and not state.trees else model._template
    return hasattr(member, "decision_function")


class BaggingClassifier(BaseBagging, Classifier):
    """Copies of a classifier, each fitted on random rows and columns, whose probabilities are averaged.

    {parameters}

    {attributes}

    Examples
    --------
    >>> from fastforest import BaggingClassifier, C45Classifier
    >>> X, y = [[value] for value in range(20)], ["low"] * 10 + ["high"] * 10
    >>> BaggingClassifier(C45Classifier(), random_state=0).fit(X, y).predict([[2], [17]]).tolist()
    ['low', 'high']
    """

    oob_decision_function_ = property(out_of_bag_probabilities)

    def _table_class_weight(self) -> ClassWeight | None:
        return self._template.class_weight if self._grows_trees else None

    def _callees(self) -> dict[str, str]:
        shares = "predict_proba" if hasattr(self._template, "predict_proba") else "predict"
        logs = "predict_log_proba" if hasattr(self._template, "predict_log_proba") else shares
        same = {name: name for name in ("fit", "decision_function")}
        return same | {"predict": shares, "predict_proba": shares, "predict_log_proba": logs}

    def predict(self, X: TableLike, **params: Any) -> Labels:
        """Predict each row's most probable class. A tie goes to the first in `classes_`.

        {sections}
        """
        state, routed = self._fitted, self._route("predict", params)
        if not state.foreign:
            return super().predict(X)
        return state.classes[0].take(self._mean_answer(X, routed).argmax(axis=1))

    def predict_proba(self, X: TableLike, **params: Any) -> Probabilities:
        """Predict the members' mean class probabilities or, if they have none, their shares of the votes.

        {sections}
        """
        routed = self._route("predict_proba", params)
        return self._mean_answer(X, routed) if self._fitted.foreign else super().predict_proba(X)

    def predict_log_proba(self, X: TableLike, **params: Any) -> Probabilities:
        """Predict the natural logarithms of the class probabilities.

        {sections}
        """
        state, routed = self._fitted, self._route("predict_log_proba", params)
        if not state.foreign:
            return super().predict_log_proba(X)
        if all(hasattr(member, "predict_log_proba") for member in self):
            # The members' own logarithms tell apart probabilities that round to zero.
            answer = partial(prediction, n_classes=state.n_classes[0], params=routed, log=True)
            return reduce(np.logaddexp, self._answers(X, answer)) - np.log(len(self))
        with np.errstate(divide="ignore"):
            return np.log(self._mean_answer(X, routed))

    @available_if(_has_decision_function)
    @on_snapshot
    @documented
    def decision_function(self, X: TableLike, **params: Any) -> NDArray[np.float64]:
        """Average the members' `decision_function`. Present only if they have one.

        {parameters}

        Returns
        -------
        ndarray
            Of the shape that one member gives.
        """
        n_classes, routed = self._fitted.n_classes[0], self._route("decision_function", params)
        for position, member in enumerate(self):
            if len(getattr(member, "classes_", range(n_classes))) < n_classes:
                raise ValueError(
                    f"Member {position} drew no row of some class, so its decision_function cannot be added "
                    "to the others'. Use predict_proba, or raise max_samples."
                )
        scores = self._answers(X, lambda member, own: member.decision_function(own, **routed))
        return reduce(np.add, scores) / len(self)


class BaggingRegressor(BaseBagging, Regressor):
    """Copies of a regressor, each fitted on random rows and columns, whose predictions are averaged.

    {parameters}

    {attributes}

    Examples
    --------
    >>> from fastforest import BaggingRegressor
    >>> X, y = [[value] for value in range(40)], [1.0] * 20 + [5.0] * 20
    >>> BaggingRegressor(random_state=0).fit(X, y).predict([[2], [37]]).tolist()
    [1.0, 5.0]
    """

    oob_prediction_ = property(out_of_bag_predictions)

    def predict(self, X: TableLike, **params: Any) -> NDArray[np.float64]:
        """Predict the target: the mean of the members' predictions.

        {sections}
        """
        routed = self._route("predict", params)
        values = self._mean_answer(X, routed) if self._fitted.foreign else self._mean_leaves(X)
        return values[:, 0] if values.shape[1] == 1 else values
