"""AdaBoost: SAMME for classes, and AdaBoost.R2 for numbers."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags, get_tags

from fastforest._engine.predictor import Ensemble
from fastforest._engine.specs import Target
from fastforest._estimator.base import Classifier, Estimator, Regressor
from fastforest._estimator.checks import NONE, NOT_NEGATIVE, Choices, Kind, check_parameters, one_of
from fastforest._estimator.docs import documented
from fastforest._estimator.growth import CategoricalFeatures, RandomStateLike, draw_seed
from fastforest._estimator.members import ESTIMATOR, match_table, open_table, takes_weights
from fastforest._estimator.progress import progress_bar
from fastforest._estimator.rounds import CloneSource, TreeSource, by_rows, member_answers, member_seed
from fastforest._estimator.state import NO_TREES, FittedState, Members
from fastforest._estimator.threads import resolve_threads
from fastforest._input.labels import Labels
from fastforest._input.messages import warn
from fastforest._input.schema import Schema, TableLike
from fastforest._input.targets import check_output_count, correct_rows, read_numbers
from fastforest._input.weights import ClassWeight, read_weights
from fastforest._model.adaboost import Rounds, RowWeights, Verdict
from fastforest._model.importances import importances
from fastforest._model.scores import r_squared
from fastforest._model.votes import (
    margins,
    probabilities,
    row_blocks,
    tree_classes,
    voting_tree,
    weighted_medians,
)
from fastforest.classic import C45Classifier, ID3Classifier
from fastforest.tree import BaseTree, DecisionTreeClassifier, DecisionTreeRegressor

__all__ = ["AdaBoostClassifier", "AdaBoostRegressor"]

CHOICES: Choices = {
    "estimator": (ESTIMATOR, NONE),
    "learning_rate": (
        Kind("a finite number above 0", lambda value: NOT_NEGATIVE.accepts(value) and 0 < value < math.inf),
    ),
}


class Views:
    """What is made from a fitted state on first use."""

    members: tuple[Any, ...] | None = None
    voters: Ensemble | None = None
    node_values: tuple[NDArray[np.float64], NDArray[np.intp]] | None = None


class BaseAdaBoost(Estimator):
    """What SAMME and AdaBoost.R2 share."""

    estimator: Any
    n_estimators: int
    learning_rate: float
    random_state: RandomStateLike
    verbose: int
    categorical_features: CategoricalFeatures

    # The classes that the engine grows, by algorithm. A subclass may have a `fit` of its own, so is not one.
    _tree_classes: ClassVar[dict[str, type[BaseTree]]]
    _default_depth: ClassVar[int]

    @documented
    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit members in turn, until there are `n_estimators` or one is perfect or too weak.

        If this fails or is interrupted, a model fitted earlier stays as it was.

        {parameters}

        Returns
        -------
        self
            The fitted model.
        """
        check_parameters(self, self._choices)
        template = self._template
        if type(template) not in self._tree_classes.values():
            return self._adopt(self._boost_clones(template, X, y, sample_weight))

        check_parameters(template, template._choices)
        n_threads = resolve_threads(self.n_jobs)
        schema, values = Schema.learn(X, template.categorical_features, n_threads)
        target, classes = self._read_one_output(y, sample_weight, values.shape[0])
        source = TreeSource(template, schema, values, target, classes, n_threads)
        trees, rounds = self._boost(source, target, source.rules.algorithm)
        return self._adopt(
            FittedState(schema, classes, Ensemble(trees), source.rules.max_features, rounds=rounds)
        )

    def _boost_clones(
        self, template: Any, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> FittedState:
        name = type(template).__name__
        self._check_estimator(template, name)
        if self._marks_columns() and "categorical_features" not in template.get_params():
            raise ValueError(
                f"categorical_features is set, but {name} has no such parameter. Leave it out, and encode "
                "those columns in a pipeline."
            )
        schema, table = open_table(X)
        target, classes = self._read_one_output(y, sample_weight, table.shape[0])
        members, rounds = self._boost(CloneSource(template, table, target, classes), target, None)
        return FittedState(
            schema,
            classes,
            NO_TREES,
            schema.n_columns,
            members=Members(tuple(members), target.width),
            rounds=rounds,
        )

    def _boost(
        self, source: TreeSource | CloneSource, target: Target, algorithm: str | None
    ) -> tuple[list[Any], Rounds]:
        seed, n_planned = draw_seed(self.random_state), int(self.n_estimators)
        # C4.5 reads weights as numbers of rows.
        weights = RowWeights(target.weights, len(target.values), keep_total=algorithm == "c45")
        truth, n_classes = target.values[:, 0], _count_weighted_classes(target)
        members: list[Any] = []
        verdicts: list[Verdict] = []
        with progress_bar(self.verbose, n_planned) as progress:
            for index in range(n_planned):
                member, answers = source.next_member(weights, member_seed(seed, index))
                verdict = self._judge(weights, answers, truth, n_classes)
                if verdict.say is not None or not members:
                    members.append(member)
                    verdicts.append(self._weak_start(verdict) if verdict.say is None else verdict)
                if verdict.say is None or verdict.error == 0:
                    break
                if progress:
                    progress(index + 1)
        errors, says = map(np.array, zip(*verdicts, strict=True))
        return members, Rounds(seed, says, errors, n_planned, algorithm)

    @abstractmethod
    def _judge(
        self, weights: RowWeights, answers: NDArray[Any], truth: NDArray[Any], n_classes: int
    ) -> Verdict:
        """Judge a member by its answers for the training rows, and reweight them for the next."""

    @abstractmethod
    def _weak_start(self, verdict: Verdict) -> Verdict:
        """Return what to record for a first member that earned no say, or refuse it."""

    @abstractmethod
    def _check_estimator(self, template: Any, name: str) -> None:
        """Check an estimator that the engine does not grow."""

    def _marks_columns(self) -> bool:
        return not (isinstance(self.categorical_features, str) and self.categorical_features == "from_dtype")

    @property
    def _template(self) -> Any:
        if self.estimator is None:
            template = self._tree_classes["cart"]().set_params(max_depth=self._default_depth)
        else:
            template = clone(self.estimator)
        if self._marks_columns() and "categorical_features" in template.get_params():
            template.set_params(categorical_features=self.categorical_features)
        return template

    def _read_one_output(
        self, y: ArrayLike, sample_weight: ArrayLike | None, n_rows: int
    ) -> tuple[Target, tuple[Labels, ...]]:
        target, classes = self._read_target(y, sample_weight, n_rows)
        if (n_outputs := target.values.shape[1]) > 1:
            raise ValueError(
                f"y has {n_outputs} outputs, but {type(self).__name__} learns only one. Fit a model for each."
            )
        if tuple(getattr(y, "shape", ()))[1:] == (1,):
            # The opening words are scikit-learn's, which its checks and its users' filters look for.
            message = "A column-vector y was passed when a 1d array was expected. Its one column is used."
            warn(message, DataConversionWarning)
        return target, classes

    def _encode(self, X: TableLike) -> Any:
        """Return a later table as the members take it."""
        schema = self._fitted.schema
        if self._rounds.algorithm is None:
            return match_table(schema, X)
        return by_rows(schema.encode(X, resolve_threads(self.n_jobs)))

    def _answers(self, table: Any) -> Iterator[NDArray[Any]]:
        """Yield each member's class codes or numbers for an encoded table."""
        state, algorithm, n_threads = self._fitted, self._rounds.algorithm, resolve_threads(self.n_jobs)
        if algorithm is None:
            return (member_answers(member, table, state.classes) for member in self.estimators_)
        if state.classes:
            return (tree_classes(tree, algorithm, table, n_threads) for tree in state.ensemble.trees)
        return (Ensemble([tree]).sum_leaves(table, n_threads)[:, 0] for tree in state.ensemble.trees)

    @property
    def _rounds(self) -> Rounds:
        return cast("Rounds", self._fitted.rounds)

    def _adopt(self, state: FittedState) -> Self:
        super()._adopt(state)
        self._view = Views()  # Made now, since `predict` must add no attribute.
        return self

    @cached_property
    def _view(self) -> Views:
        return Views()

    @property
    def estimator_(self) -> Any:
        """An unfitted copy of the estimator that was boosted."""
        algorithm, template = self._rounds.algorithm, self._template
        if algorithm is None or type(template) is self._tree_classes[algorithm]:
            return template
        return self._tree_classes[algorithm]()  # `estimator` has been replaced since the fit.

    @property
    def estimators_(self) -> tuple[Any, ...]:
        """The fitted members. Our own trees are views: nothing done to them changes the model."""
        state, rounds = self._fitted, self._rounds
        if state.members:
            return state.members.estimators
        if self._view.members is None:
            members = []
            for index, tree in enumerate(state.ensemble.trees):
                member = self.estimator_
                if rounds.algorithm == "cart":
                    member.random_state = member_seed(rounds.seed, index)
                alone = FittedState(state.schema, state.classes, Ensemble([tree]), state.max_features)
                members.append(member._adopt(alone))
            self._view.members = tuple(members)
        return self._view.members

    @property
    def estimator_weights_(self) -> NDArray[np.float64]:
        """Each member's weight in the vote, then a zero for each round that was not needed."""
        return self._padded(self._rounds.says, 0.0)

    @property
    def estimator_errors_(self) -> NDArray[np.float64]:
        """Each member's weighted training error, then a one for each round that was not needed."""
        return self._padded(self._rounds.errors, 1.0)

    def _padded(self, figures: NDArray[np.float64], filler: float) -> NDArray[np.float64]:
        return np.pad(figures, (0, self._rounds.n_planned - len(figures)), constant_values=filler)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """The members' importances, averaged by their weight in the vote, leaving out any with no split."""
        state, rounds = self._fitted, self._rounds
        if rounds.algorithm is None:
            shares = (np.asarray(member.feature_importances_) for member in self.estimators_)
        else:
            shares = (importances([tree]) for tree in state.ensemble.trees)
        total = np.zeros(state.schema.n_columns)
        for say, own in zip(rounds.says, shares, strict=True):
            total += say * own
        return total / total.sum() if total.any() else total

    @property
    def n_outputs_(self) -> int:
        """The number of outputs, which is always one."""
        self._fitted  # noqa: B018  A fitted attribute must be absent before fit.
        return 1

    def __len__(self) -> int:
        return len(self._rounds.says)

    def __bool__(self) -> bool:
        # Otherwise `model or default` would ask an unfitted model for its length.
        return True

    def __getitem__(self, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        # Unpickling asks for the tags before the parameters are back.
        if _has_tags(estimator := getattr(self, "estimator", None)):
            inputs = get_tags(estimator).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = inputs.allow_nan, inputs.sparse
        return tags


def _has_tags(estimator: object) -> bool:
    return hasattr(type(estimator), "__sklearn_tags__")


def _count_weighted_classes(target: Target) -> int:
    """Count the classes that a member could guess: one whose rows have no weight might as well be absent."""
    if not target.n_classes or target.weights is None:
        return sum(target.n_classes)
    return int(np.count_nonzero(np.bincount(target.values[:, 0].astype(np.intp), target.weights)))


@documented
class AdaBoostClassifier(Classifier, BaseAdaBoost):
    """SAMME: a weighted vote of classifiers, each fitted with more weight on the last one's mistakes.

    With two classes this is Freund and Schapire's AdaBoost.

    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    estimator_ : estimator
        An unfitted copy of the estimator that was boosted.
    estimators_ : tuple of estimators
        The members. There are fewer than `n_estimators` if one was perfect or no better than chance.
    estimator_errors_, estimator_weights_ : ndarray of shape (n_estimators,)
        Each member's weighted training error and its weight in the vote; 1 and 0 past the last member.
    feature_importances_ : ndarray of shape (n_columns,)
        The members' importances, averaged by their weight in the vote.
    feature_names_in_ : ndarray of shape (n_columns,)
        The column names, after fitting on a frame that has them.
    n_classes_, n_features_in_, n_outputs_ : int
        The numbers of classes, columns and outputs. There is always one output.

    Examples
    --------
    No one threshold parts the middle from both ends, but a vote of three stumps does.

    >>> from fastforest import AdaBoostClassifier
    >>> X, y = [[1], [2], [3], [4], [5]], ["out", "out", "in", "in", "out"]
    >>> list(AdaBoostClassifier(n_estimators=3).fit(X, y).staged_score(X, y))
    [0.8, 0.8, 1.0]
    """

    _choices: ClassVar[Choices] = CHOICES
    _tree_classes: ClassVar[dict[str, type[BaseTree]]] = {
        "cart": DecisionTreeClassifier,
        "id3": ID3Classifier,
        "c45": C45Classifier,
    }
    _default_depth = 1

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        categorical_features: CategoricalFeatures = "from_dtype",
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.categorical_features = categorical_features

    def _table_class_weight(self) -> ClassWeight | None:
        return None  # The estimator's own is applied afresh in each round.

    def _check_estimator(self, template: Any, name: str) -> None:
        if _has_tags(template) and is_regressor(template):
            raise ValueError(f"estimator is a {name}, which predicts numbers. Use AdaBoostRegressor.")
        if not takes_weights(template):
            raise ValueError(
                f"{name} doesn't support sample_weight, by which AdaBoost steers its members. "
                "Pass an estimator whose fit takes it."
            )

    def _judge(
        self, weights: RowWeights, answers: NDArray[Any], truth: NDArray[Any], n_classes: int
    ) -> Verdict:
        return weights.judge_classifier(answers != truth, n_classes, float(self.learning_rate))

    def _weak_start(self, verdict: Verdict) -> Verdict:
        raise ValueError(
            f"The first member is no better than chance: its weighted error is {verdict.error:.3g}. Boosting "
            "cannot start from one that is as bad as or worse than random. Pass a stronger estimator, such "
            "as DecisionTreeClassifier(max_depth=3), or check that X bears on y."
        )

    def _votes(self, table: Any) -> NDArray[np.float64]:
        """Return the total say behind each class, for each row of an encoded table."""
        rounds = self._rounds
        if rounds.algorithm != "cart":
            *_, (votes, _) = self._staged_votes(table)
            return votes
        if self._view.voters is None:
            self._view.voters = Ensemble(list(map(voting_tree, self._fitted.ensemble.trees, rounds.says)))
        return self._view.voters.sum_leaves(table, resolve_threads(self.n_jobs))

    def _staged_votes(self, table: Any) -> Iterator[tuple[NDArray[np.float64], float]]:
        """Yield one array of votes, which each member adds to, with the total say so far."""
        says, rows = self._rounds.says, np.arange(table.shape[0])
        votes = np.zeros((len(rows), *self._fitted.n_classes))
        for codes, say, total in zip(self._answers(table), says, says.cumsum(), strict=True):
            votes[rows, codes] += say
            yield votes, total

    def _margins(self, X: TableLike) -> NDArray[np.float64]:
        return margins(self._votes(self._encode(X)), self._rounds.says.cumsum()[-1])

    @staticmethod
    def _decision(scores: NDArray[np.float64]) -> NDArray[np.float64]:
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @documented
    def predict(self, X: TableLike) -> Labels:
        """Predict the class with the heaviest vote. A tie goes to the first in `classes_`.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels from `classes_`.
        """
        (classes,), table, total = self._fitted.classes, self._encode(X), self._rounds.says.cumsum()[-1]
        blocks = row_blocks(table, len(classes)) if self._rounds.algorithm else [table]
        codes = [margins(self._votes(block), total).argmax(axis=1) for block in blocks]
        return classes.take(np.concatenate(codes))

    @documented
    def decision_function(self, X: TableLike) -> NDArray[np.float64]:
        """Score each class: the weighted mean of 1 from its voters and -1 / (n_classes - 1) from the rest.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or (n_rows,) for two classes
            For two classes, the second's score less the first's, which lies in [-2, 2].
        """
        return self._decision(self._margins(X))

    @documented
    def predict_proba(self, X: TableLike) -> NDArray[np.float64]:
        """Predict class probabilities: the softmax of the classes' scores divided by n_classes - 1.

        They rank rows well, but stay close to even. Calibrate them before reading them as chances.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            One column for each of `classes_`.
        """
        return probabilities(self._margins(X))

    @documented
    def staged_decision_function(self, X: TableLike) -> Iterator[NDArray[np.float64]]:
        """Give `decision_function` for the first member, the first two, and so on.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows, n_classes), or (n_rows,) for two classes
            The scores at each stage.
        """
        for stage in self._staged_votes(self._encode(X)):
            yield self._decision(margins(*stage))

    @documented
    def staged_predict(self, X: TableLike) -> Iterator[Labels]:
        """Give `predict` for the first member, the first two, and so on.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows,)
            The labels at each stage.
        """
        for stage in self._staged_votes(self._encode(X)):
            yield self._fitted.classes[0].take(margins(*stage).argmax(axis=1))

    @documented
    def staged_predict_proba(self, X: TableLike) -> Iterator[NDArray[np.float64]]:
        """Give `predict_proba` for the first member, the first two, and so on.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows, n_classes)
            The probabilities at each stage.
        """
        for stage in self._staged_votes(self._encode(X)):
            yield probabilities(margins(*stage))

    @documented
    def staged_score(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Iterator[float]:
        """Give `score` for the first member, the first two, and so on.

        {parameters}

        Yields
        ------
        float
            The accuracy at each stage.
        """
        for predicted in self.staged_predict(X):
            weights = read_weights(sample_weight, len(predicted))
            yield float(np.average(correct_rows(y, predicted), weights=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = False
        return tags


@documented
class AdaBoostRegressor(Regressor, BaseAdaBoost):
    """AdaBoost.R2: a weighted median of regressors, each fitted to a bootstrap that favours hard rows.

    {parameters}

    Attributes
    ----------
    estimator_ : estimator
        An unfitted copy of the estimator that was boosted.
    estimators_ : tuple of estimators
        The members. There are fewer than `n_estimators` if one was perfect or had a mean loss of a half.
    estimator_errors_, estimator_weights_ : ndarray of shape (n_estimators,)
        Each member's weighted mean loss and its weight in the median; 1 and 0 past the last member.
    feature_importances_ : ndarray of shape (n_columns,)
        The members' importances, averaged by their weight in the median.
    feature_names_in_ : ndarray of shape (n_columns,)
        The column names, after fitting on a frame that has them.
    n_features_in_, n_outputs_ : int
        The numbers of columns and outputs. There is always one output.

    Examples
    --------
    >>> from fastforest import AdaBoostRegressor
    >>> X, y = [[day] for day in range(40)], [10] * 20 + [70] * 20
    >>> AdaBoostRegressor(random_state=0).fit(X, y).predict([[4], [36]]).tolist()
    [10.0, 70.0]
    """

    _choices: ClassVar[Choices] = {**CHOICES, "loss": (one_of("linear", "square", "exponential"),)}
    _tree_classes: ClassVar[dict[str, type[BaseTree]]] = {"cart": DecisionTreeRegressor}
    _default_depth = 3

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        categorical_features: CategoricalFeatures = "from_dtype",
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.loss = loss
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.categorical_features = categorical_features

    def _check_estimator(self, template: Any, name: str) -> None:
        if _has_tags(template) and is_classifier(template):
            raise ValueError(f"estimator is a {name}, which predicts classes. Use AdaBoostClassifier.")

    def _judge(
        self, weights: RowWeights, answers: NDArray[Any], truth: NDArray[Any], n_classes: int
    ) -> Verdict:
        return weights.judge_regressor(answers - truth, self.loss, float(self.learning_rate))

    def _weak_start(self, verdict: Verdict) -> Verdict:
        # Losses are relative to the member's worst row, so a good one with even errors can be at a half.
        return Verdict(verdict.error, 1.0)

    def _tree_medians(self, block: Any) -> NDArray[np.float64]:
        ensemble = self._fitted.ensemble
        if self._view.node_values is None:
            values = [tree.node_values()[:, 0] for tree in ensemble.trees]
            self._view.node_values = np.concatenate(values), np.cumsum([0, *map(len, values[:-1])])
        joined, starts = self._view.node_values
        leaves = ensemble.apply(block, resolve_threads(self.n_jobs))
        leaves += np.tile(starts, (len(leaves), 1))
        return weighted_medians(joined.take(leaves), self._rounds.says)

    @documented
    def predict(self, X: TableLike) -> NDArray[np.float64]:
        """Predict the weighted median of the members' predictions.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            The predictions.
        """
        rounds, table = self._rounds, self._encode(X)
        if rounds.algorithm is None:
            return weighted_medians(np.column_stack(list(self._answers(table))), rounds.says)
        return np.concatenate(list(map(self._tree_medians, row_blocks(table, len(rounds.says)))))

    @documented
    def staged_predict(self, X: TableLike) -> Iterator[NDArray[np.float64]]:
        """Give `predict` for the first member, the first two, and so on.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows,)
            The predictions at each stage.
        """
        says, table = self._rounds.says, self._encode(X)
        answers = np.empty((table.shape[0], len(says)))
        for count, column in enumerate(self._answers(table), 1):
            answers[:, count - 1] = column
            blocks = row_blocks(answers[:, :count], count)
            yield np.concatenate([weighted_medians(block, says[:count]) for block in blocks])

    @documented
    def staged_score(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Iterator[float]:
        """Give `score` for the first member, the first two, and so on.

        {parameters}

        Yields
        ------
        float
            R² at each stage.
        """
        for predicted in self.staged_predict(X):
            truth, weights = read_numbers(y, len(predicted)), read_weights(sample_weight, len(predicted))
            check_output_count(truth.shape[1], 1)
            yield r_squared(truth, predicted, weights)
