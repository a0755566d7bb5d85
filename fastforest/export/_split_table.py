"""What `explain_split` returns, and how it prints."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

from fastforest._input.messages import printable
from fastforest.export._conditions import number_text, weights_text

# Past this, the printed table abridges a test's branches.
SHOWN_BRANCHES = 12
NOTE_WIDTH = 100
CRITERION_WORDS = {"squared_error": "MSE", "absolute_error": "MAE", "poisson": "half deviance"}


@dataclass(frozen=True)
class Group:
    """The rows of a node, or those that a test sends down one branch.

    Attributes
    ----------
    condition : str
        What the rows have in common. Empty at the root.
    weight : float
        Their total weight, which is their number if none is weighted or fractional.
    impurity : float
        Their impurity under the tree's criterion.
    counts : dict or None
        The weight of each class that the node has. With several outputs, a tuple of them. None in regression.
    value : float or None
        In regression their mean, or their median under absolute error. With several outputs, a tuple of them.
    """

    condition: str
    weight: float
    impurity: float
    counts: Any = None
    value: Any = None


@dataclass(frozen=True)
class Candidate:
    """One test on one column.

    Attributes
    ----------
    feature : str or int
        The column's name, or its position if the table has no names. A view always has a name, such as
        ``weekday(placed)``.
    test : str
        The first branch's condition, or the column's name if there is a branch for each level or no test.
    threshold : object
        The t of ``feature <= t`` in the column's own type, or None for any other test.
    children : tuple of Group
        The branches. In ID3 and C4.5 they contain only the rows whose value is known.
    missing_weight : float
        The weight of the other rows. Always 0 in CART, which sends them down a branch.
    impurity : float
        The children's impurities, averaged by weight.
    gain : float
        The fall in impurity among the children's rows, times their share of the node's weight.
    charge : float
        What C4.5 subtracts from the gain for choosing a threshold: log2(allowed cuts) / the node's weight.
    split_information : float
        The entropy of the children's weights, with the missing rows as one more child.
    gain_ratio : float or None
        The information gain less the charge, over the split information, under any criterion for classes.
    valid : bool
        Whether the learner's rules allow the test.
    remark : str
        Why it is invalid or handicapped, if it is.
    chosen : bool
        Whether it is the test that the tree has at this node.
    """

    feature: str | int
    test: str
    threshold: Any
    children: tuple[Group, ...]
    missing_weight: float
    impurity: float
    gain: float
    charge: float
    split_information: float
    gain_ratio: float | None
    valid: bool
    remark: str = ""
    chosen: bool = False

    @property
    def net_gain(self) -> float:
        """The gain less the charge."""
        return self.gain - self.charge


@dataclass(frozen=True, repr=False)
class SplitTable:
    """The tests that one node could make. ``table[feature]`` is a column's best, and iterating gives all.

    Attributes
    ----------
    node : int
        The node's id.
    algorithm : {"CART", "ID3", "C4.5"}
        Whose rule decides.
    criterion : str
        The measure of impurity.
    parent : Group
        The given rows that reach the node.
    candidates : tuple of Candidate
        Each column's best test, in the table's order, and then each view's. If the tree's own is not one, it
        follows its column's.
    best : Candidate or None
        The one that the rule picks on these rows.
    average_gain : float or None
        The net gain that a test needs if it is to compete in C4.5.
    notes : tuple of str
        The rule in words, and why the tree may differ from `best`.
    """

    node: int
    algorithm: str
    criterion: str
    parent: Group
    candidates: tuple[Candidate, ...]
    best: Candidate | None
    average_gain: float | None
    notes: tuple[str, ...]

    @property
    def chosen(self) -> Candidate | None:
        """The test that the tree has at this node, or None at a leaf."""
        return next((candidate for candidate in self if candidate.chosen), None)

    def to_dicts(self) -> list[dict[str, Any]]:
        """Return each candidate's figures, less its children, as any frame library takes them."""
        names = [field.name for field in fields(Candidate) if field.name != "children"]
        return [{name: getattr(candidate, name) for name in names} for candidate in self]

    def __iter__(self) -> Iterator[Candidate]:
        return iter(self.candidates)

    def __len__(self) -> int:
        return len(self.candidates)

    def __getitem__(self, feature: str | int) -> Candidate:
        for candidate in self:
            if candidate.feature == feature:
                return candidate
        raise KeyError(f"There is no column {feature!r}. To go by position, use table.candidates.")

    def __repr__(self) -> str:
        parent, word = self.parent, CRITERION_WORDS.get(self.criterion, self.criterion)
        lines = [
            f"{self.algorithm}, node {self.node}: {parent.condition or 'the root'}",
            f"weight {number_text(parent.weight, 2)}, {word} {_score_text(parent.impurity)}"
            + (f", {self._contents_heading} {_contents(parent, named=True)}" if parent.weight else ""),
            "",
        ]
        if self.candidates:
            scores = self._scores(self.candidates[0])
            heading = ["  test", "weight", self._contents_heading, word, *scores, ""]
            rows = [heading, *(row for candidate in self for row in self._rows(candidate))]
            lines += [*_aligned(rows, to_left={0, 2, len(heading) - 1}), ""]
        return "\n".join([*lines, *(textwrap.fill(note, NOTE_WIDTH) for note in self.notes)])

    @property
    def _contents_heading(self) -> str:
        if self.parent.counts is not None:
            return "classes"
        return "median" if self.criterion == "absolute_error" else "mean"

    def _scores(self, candidate: Candidate) -> dict[str, float]:
        scores = {"gain": candidate.gain}
        if self.algorithm == "C4.5":
            scores |= {"charge": candidate.charge, "net gain": candidate.net_gain}
        if candidate.gain_ratio is not None:
            scores |= {"split info": candidate.split_information, "gain ratio": candidate.gain_ratio}
        return scores

    def _rows(self, candidate: Candidate) -> Iterator[list[str]]:
        name = candidate.feature if isinstance(candidate.feature, str) else f"feature_{candidate.feature}"
        mark = "*" if candidate.chosen else "+" if candidate is self.best else " "
        scores = [candidate.impurity, *self._scores(candidate).values()]
        figures = [_score_text(score) if candidate.children else "" for score in scores]
        yield [f"{mark} {printable(name)}", "", "", *figures, candidate.remark]
        for child in candidate.children[:SHOWN_BRANCHES]:
            details = [_contents(child), _score_text(child.impurity)] if child.weight else []
            yield [f"    {child.condition}", number_text(child.weight, 2), *details]
        if rest := candidate.children[SHOWN_BRANCHES:]:
            yield [f"    ... {len(rest)} more", number_text(sum(child.weight for child in rest), 2)]
        if candidate.missing_weight and candidate.children:
            yield ["    is missing", number_text(candidate.missing_weight, 2)]


def _contents(group: Group, *, named: bool = False) -> str:
    contents = group.value if group.counts is None else group.counts
    return " | ".join(
        weights_text(list(own), list(own.values()), 2, named=named)
        if isinstance(own, dict)
        else number_text(own, 4)
        for own in (contents if isinstance(contents, tuple) else (contents,))
    )


def _score_text(number: float) -> str:
    return f"{number:.4f}" if not number or 1e-4 <= abs(number) < 1e7 else f"{number:.2e}"


def _aligned(rows: Sequence[Sequence[str]], to_left: set[int]) -> Iterator[str]:
    widths = [max(len(row[at]) for row in rows if at < len(row)) for at in range(len(rows[0]))]
    for row in rows:
        cells = (
            cell.ljust(widths[at]) if at in to_left else cell.rjust(widths[at]) for at, cell in enumerate(row)
        )
        yield "  ".join(cells).rstrip()
