"""What every ensemble shares: it is a sequence of members, each with a seed of its own."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from fastforest._engine.data.bags import tree_seeds
from fastforest._estimator.base import Classifier, Estimator
from fastforest._estimator.checks import Kind
from fastforest._estimator.snapshots import snapshot
from fastforest._estimator.state import FittedState
from fastforest._input.columns.learning import lists_columns
from fastforest._input.messages import warn
from fastforest._input.schema import Schema, TableLike, match_table, open_table
from fastforest._input.targets.labels import Labels
from fastforest._learners.cart.estimators import BaseTree
from fastforest._learners.cart.parameters import CategoricalFeatures, RandomStateLike
from fastforest._learners.ensemble.state import EnsembleState, TreeParameters, tree_classes
from fastforest._model.rewrite import narrow_tree

ESTIMATOR = Kind(
    "an estimator object with fit and predict",
    lambda value: not isinstance(value, type) and hasattr(value, "fit") and hasattr(value, "predict"),
)


class BaseEnsemble(Estimator):
    """An estimator that can be counted, indexed and iterated, as its `estimators_` can."""

    n_estimators: int
    categorical_features: CategoricalFeatures
    random_state: RandomStateLike
    verbose: int
    warm_start: bool
    _state_class: ClassVar[type[EnsembleState]] = EnsembleState
    _fitted: EnsembleState
    # If not, they may have no impurity, and then record zero at each leaf.
    _trees_fit_target: ClassVar[bool] = True

    @property
    @abstractmethod
    def estimators_(self) -> Any:
        """The fitted members."""

    @property
    @abstractmethod
    def _template(self) -> Any:
        """An unfitted member, with the parameters that are set."""

    @property
    def _tree_classes(self) -> dict[str, type[BaseTree]]:
        return tree_classes(isinstance(self, Classifier))

    @property
    def _grows_trees(self) -> bool:
        """Whether the engine grows the members. Any others are fitted on the table as it was given."""
        return type(self._template) in self._tree_classes.values()

    @property
    def _marked_columns(self) -> CategoricalFeatures:
        own = self.categorical_features
        return own if lists_columns(own) else self._template.categorical_features

    @property
    def _takes_views(self) -> bool:
        return self._grows_trees and self._template._takes_views

    @property
    def _earlier(self) -> Any:
        """The state that a warm start continues from, or None."""
        return self._fitted.resumed() if self.warm_start and self._state else None

    def _tree_template(self, state: EnsembleState) -> Any:
        """Return `_template`, or a default tree if `estimator` has changed its class since this fit."""
        template = self._template
        return template if not state.trees or type(template) is state.tree_class else state.tree_class()

    def _read_table(self, X: TableLike, earlier: FittedState | None) -> tuple[Schema, Any]:
        """Return a training table's schema, which extends an `earlier` fit's, and its values."""
        if not self._grows_trees:
            return (earlier.schema, match_table(earlier.schema, X)) if earlier else open_table(X)
        if earlier:
            return earlier.schema.extend(X, self._n_threads)
        return Schema.learn(X, self._marked_columns, self._n_threads, takes_views=self._takes_views)

    def _adopt(self, state: FittedState) -> Self:
        return super()._adopt(self._with_tree_parameters(cast("EnsembleState", state)))

    def _with_tree_parameters(self, state: EnsembleState) -> EnsembleState:
        """Record the present parameters for the trees that have no record yet."""
        runs = list(state.tree_parameters)
        n_new = len(state.trees) - sum(run.n_trees for run in runs)
        if not n_new:
            return state
        tree = self._tree_template(state)
        # A member's seed follows from its position, and threads do not change a tree.
        given = {
            name: value for name, value in tree.get_params().items() if name not in ("n_jobs", "random_state")
        }
        if runs and all(np.array_equal(getattr(runs[-1].tree, key), given[key]) for key in given):
            n_new += runs.pop().n_trees
        return replace(state, tree_parameters=(*runs, TreeParameters(type(tree)(**deepcopy(given)), n_new)))

    def _unfitted_trees(self, seed: int) -> Iterator[Any]:
        """Yield, for each tree, an estimator with the parameters that it was grown with."""
        templates = (run.tree for run in self._fitted.tree_parameters for _ in range(run.n_trees))
        for index, template in enumerate(templates):
            member = snapshot(template, n_jobs=self.n_jobs)
            if hasattr(member, "random_state"):
                member.random_state = member_seed(seed, index)
            yield member

    def _fitted_trees(
        self, seed: int, classes: tuple[Labels, ...], pools: Sequence[NDArray[np.intp]] = ()
    ) -> Iterator[Any]:
        """Yield each tree as a fitted estimator. Given `pools`, each takes only the columns in its own."""
        state = self._fitted
        for index, (member, tree) in enumerate(zip(self._unfitted_trees(seed), state.trees, strict=True)):
            schema = state.schema
            if pools and not np.array_equal(pools[index], np.arange(schema.n_columns)):
                columns = pools[index].tolist()
                schema, tree = schema.select(columns), narrow_tree(tree, schema.features_of(columns))
            max_features = min(state.max_features, schema.n_columns)
            yield member._adopt_tree(schema, classes, tree, max_features, not self._trees_fit_target)

    def __len__(self) -> int:
        """Count `estimators_` without making them."""
        return len(self._fitted.members)

    def __bool__(self) -> bool:
        # Otherwise `model or default` would ask an unfitted model for its length.
        return True

    def __getitem__(self, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)


class MetaEnsemble(BaseEnsemble):
    """An ensemble of copies of any `estimator`, or by default of CART trees."""

    estimator: Any
    _default_depth: ClassVar[int | None] = None

    @property
    def _template(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        return self._tree_classes["cart"](max_depth=self._default_depth)

    def _tree_template(self, state: EnsembleState) -> Any:
        return self._marked_clone(super()._tree_template(state))

    def _marked_clone(self, estimator: Any) -> Any:
        """Return an unfitted copy, in which the ensemble's `categorical_features` replace its own."""
        copy, marked = clone(estimator), self.categorical_features
        if lists_columns(marked) and "categorical_features" in copy.get_params():
            copy.set_params(categorical_features=marked)
        return copy

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if has_tags(self._template):
            inputs = get_tags(self._template).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = inputs.allow_nan, inputs.sparse
        return tags


def check_warm_start(n_estimators: int, n_grown: int) -> None:
    """Refuse to end with fewer trees than have been grown, and warn if there will be no more."""
    if n_estimators < n_grown:
        raise ValueError(
            f"n_estimators={n_estimators} is fewer than the {n_grown} trees already grown. "
            "Raise it, or set warm_start=False to begin again."
        )
    if n_estimators == n_grown:
        warn(f"warm_start kept all {n_grown} trees and grew none. Raise n_estimators for more.")


def member_seed(seed: int, index: int) -> int:
    """Return the `random_state` of a member."""
    return int(tree_seeds(seed, index, index + 1)[0]) % 2**32


@contextmanager
def progress_bar(verbose: int, n_trees: int, unit: str = "tree") -> Iterator[Callable[..., None] | None]:
    """Show a bar on standard error. Yield a callback for the count of finished trees and a note, or None."""
    if not verbose:
        yield None
        return
    from tqdm import tqdm  # Imported here so that quiet fits do not pay for it.

    with tqdm(total=n_trees, desc="Growing", unit=unit) as bar:

        def show(n_finished: int, note: str = "") -> None:
            bar.set_postfix_str(note, refresh=False)
            bar.update(n_finished - bar.n)

        yield show
        bar.update(n_trees - bar.n)


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Return an unfitted copy in which every `random_state`, nested ones too, follows from `seed`."""
    member = clone(estimator)
    names = sorted(name for name in member.get_params() if name.rpartition("__")[2] == "random_state")
    # Some estimators hand their seed to C as a signed 32-bit integer.
    seeds = np.random.SeedSequence(seed).generate_state(len(names)) >> 1
    if names:
        member.set_params(**dict(zip(names, seeds.tolist(), strict=True)))
    return member


def has_tags(estimator: object) -> bool:
    """Return whether scikit-learn's `get_tags` can be asked about this object."""
    return hasattr(type(estimator), "__sklearn_tags__")


def takes_weights(estimator: Any) -> bool:
    """Return whether the estimator's `fit` takes `sample_weight`, or is routed to something that does."""
    router = get_routing_for_object(estimator) if get_config()["enable_metadata_routing"] else None
    if router is not None and router.consumes("fit", ["sample_weight"]):
        return True
    return has_fit_parameter(estimator, "sample_weight")
