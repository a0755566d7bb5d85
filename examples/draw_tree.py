"""Draw the README's picture: python examples/draw_tree.py docs/weather-tree.png"""

import sys

import matplotlib.pyplot as plt

from fastforest import C45Classifier
from fastforest.export import plot_tree

# Quinlan's fourteen days: outlook, humidity, wind, and whether to play.
DAYS = [
    ("sunny", 85, False, "no"),
    ("sunny", 90, True, "no"),
    ("overcast", 86, False, "yes"),
    ("rainy", 96, False, "yes"),
    ("rainy", 80, False, "yes"),
    ("rainy", 70, True, "no"),
    ("overcast", 65, True, "yes"),
    ("sunny", 95, False, "no"),
    ("sunny", 70, False, "yes"),
    ("rainy", 80, False, "yes"),
    ("sunny", 70, True, "yes"),
    ("overcast", 90, True, "yes"),
    ("overcast", 75, False, "yes"),
    ("rainy", 91, True, "no"),
]

tree = C45Classifier().fit([day[:3] for day in DAYS], [day[3] for day in DAYS])
plot_tree(tree, feature_names=["outlook", "humidity", "windy"], filled=True, rounded=True, impurity=False)
plt.savefig(sys.argv[1] if len(sys.argv) > 1 else "weather-tree.png", dpi=110)
