"""From entropy to a forest, on tables small enough to check by hand. Run: python examples/tutorial.py"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from fastforest import C45Classifier, DecisionTreeClassifier, ID3Classifier, RandomForestClassifier, measures
from fastforest.export import explain_split, export_text

SHAPES = """
    shape    color class
    circle   blue  +
    circle   blue  +
    square   blue  -
    triangle blue  -
    square   red   +
    square   blue  -
    square   red   +
    circle   red   +
"""
# Quinlan, Induction of Decision Trees (1986).
WEATHER = """
    outlook  temperature humidity windy play
    sunny    hot         high     false no
    sunny    hot         high     true  no
    overcast hot         high     false yes
    rainy    mild        high     false yes
    rainy    cool        normal   false yes
    rainy    cool        normal   true  no
    overcast cool        normal   true  yes
    sunny    mild        high     false no
    sunny    cool        normal   false yes
    rainy    mild        normal   false yes
    sunny    mild        normal   true  yes
    overcast mild        high     true  yes
    overcast hot         normal   false yes
    rainy    mild        high     true  no
"""
TEMPERATURES = [85, 80, 83, 70, 68, 65, 64, 72, 69, 75, 75, 72, 81, 71]
HUMIDITIES = [85, 90, 86, 96, 80, 70, 65, 95, 70, 80, 70, 90, 75, 91]


def read(text):
    """Return the columns as a structured array, and the labels. A pandas or Polars frame would do as well."""
    names, *rows = (line.split() for line in text.strip().splitlines())
    X = np.array([tuple(row[:-1]) for row in rows], dtype=[(name, object) for name in names[:-1]])
    return X, np.array([row[-1] for row in rows])


def entropy():
    """1. Entropy"""
    _, y = read(SHAPES)
    print("An event of probability p carries -log2(p) bits. Here are eight objects, five + and three -.")
    print(SHAPES)
    print(f"a + carries {measures.information_content(5 / 8):.4f} bits")
    print(f"a - carries {measures.information_content(3 / 8):.4f} bits")
    print(f"entropy, the mean over the objects: {measures.entropy(y):.4f}")


def information_gain():
    """2. Information gain, and ID3"""
    X, y = read(SHAPES)
    print(
        "Circles are all +, and the triangle is -. The squares, half of the objects, have 1 bit of entropy."
    )
    print(f"conditional entropy given shape: {measures.conditional_entropy(X['shape'], y):.4f}")
    print("A column's gain is the entropy that it removes.")
    for name in X.dtype.names:
        print(f"information gain of {name}: {measures.information_gain(X[name], y):.4f}")
    print(f"ID3's root: {explain_split(ID3Classifier().fit(X, y), X, y).chosen.feature}")


def gain_ratio():
    """3. Gain ratio, and C4.5"""
    X, y = read(SHAPES)
    print("Information gain favours a column with many distinct values, such as a row id.")
    print(f"information gain of an id: {measures.information_gain(range(8), y):.4f}")
    print("C4.5 divides the gain by the split information, which is the entropy of the column itself.")
    for name in X.dtype.names:
        print(f"split information of {name}: {measures.split_information(X[name]):.4f}")
        print(f"gain ratio of {name}: {measures.gain_ratio(X[name], y):.4f}")
    print(f"C4.5's root: {explain_split(C45Classifier().fit(X, y), X, y).chosen.feature}")


def whole_tree():
    """4. A whole tree"""
    X, y = read(WEATHER)
    print(f"Is it a day to play?\n{WEATHER}\nentropy: {measures.entropy(y):.3f}")
    for feature, score, _ in measures.rank_features(X, y):
        print(f"gain of {feature}: {score:.3f}")
    tree = ID3Classifier().fit(X, y)
    print(f"\nID3 takes the best, then repeats in each branch. It ends with {tree.get_n_leaves()} leaves.\n")
    print(export_text(tree))
    print(explain_split(tree, X, y, node=tree.tree_.children(0)[-1]))


def numbers_and_missing_values():
    """5. Numbers and missing values"""
    X, y = read(WEATHER)
    X["temperature"], X["humidity"], X["outlook"][11] = TEMPERATURES, HUMIDITIES, None
    tree = C45Classifier().fit(X, y)
    print("Now temperature and humidity are numbers, and one day's outlook is unknown.")
    print("Trying many thresholds finds some gain by luck, so C4.5 subtracts a charge from a numeric test:")
    print("log2 of the number of thresholds, divided by the number of rows.\n")
    print(explain_split(tree, X, y))
    print("\nThe unknown day is shared among the branches: 5/13 of it counts as sunny.\n")
    print(explain_split(tree, X, y, node=tree.tree_.children(0)[-1]))


def gini():
    """6. Gini impurity, and CART"""
    x, y = np.array([0] * 4 + [1] * 6), np.array(list("++++++----"))
    print("CART always splits in two. Its impurity is the chance that two labels, drawn at random, differ.")
    print(f"Gini of 6 + and 4 -: {measures.gini(y):.4f}")
    print(f"children (4, 0) and (2, 4): {measures.gini(y[x == 0]):.4f} and {measures.gini(y[x == 1]):.4f}")
    print(f"weighted Gini: {measures.weighted_gini(x, y):.4f}")
    print(f"Gini reduction: {measures.gini_reduction(x, y):.4f}\n")
    X = x.reshape(-1, 1)
    print(explain_split(DecisionTreeClassifier().fit(X, y), X, y))


def voting():
    """7. Voting"""
    print("Let each voter be wrong with probability 0.35, independently. Then the majority is wrong with:")
    for n_voters in (1, 5, 25, 101):
        print(f"{n_voters:>3} voting: {measures.majority_vote_error(n_voters, 0.35):.4f}")


def forest():
    """8. A forest"""
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    tree = DecisionTreeClassifier().fit(X, y)
    model = RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
    print("Copies of one tree would make the same mistakes. So a forest gives each tree random rows, and")
    print("each split random columns. That weakens the trees but helps their vote. On handwritten digits:")
    print(f"accuracy of a single tree: {tree.score(X_test, y_test):.3f}")
    print(f"accuracy of a forest's tree: {np.mean([member.score(X_test, y_test) for member in model]):.3f}")
    print(f"accuracy of the forest: {model.score(X_test, y_test):.3f}")
    print("A tree never sees about 37% of the rows. They can test it, with no rows held back.")
    print(f"out-of-bag accuracy: {model.oob_score_:.3f}")


if __name__ == "__main__":
    for lesson in (
        entropy,
        information_gain,
        gain_ratio,
        whole_tree,
        numbers_and_missing_values,
        gini,
        voting,
        forest,
    ):
        print(f"\n{lesson.__doc__}\n{'-' * 60}")
        lesson()
