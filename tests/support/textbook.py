"""The small tables that lessons on decision trees work through by hand."""

import pandas as pd


def shapes():
    X = pd.DataFrame(
        {
            "shape": ["circle", "circle", "square", "triangle", "square", "square", "square", "circle"],
            "color": ["blue", "blue", "blue", "blue", "red", "blue", "red", "red"],
        }
    )
    return X, list("++--+-++")


def weather():
    """Quinlan, Induction of Decision Trees (1986), table 1."""
    days = """
        sunny    hot  high   no  no
        sunny    hot  high   yes no
        overcast hot  high   no  yes
        rainy    mild high   no  yes
        rainy    cool normal no  yes
        rainy    cool normal yes no
        overcast cool normal yes yes
        sunny    mild high   no  no
        sunny    cool normal no  yes
        rainy    mild normal no  yes
        sunny    mild normal yes yes
        overcast mild high   yes yes
        overcast hot  normal no  yes
        rainy    mild high   yes no
    """
    rows = [day.split() for day in days.strip().splitlines()]
    X = pd.DataFrame(rows, columns=["outlook", "temperature", "humidity", "windy", "play"])
    X["windy"] = X["windy"] == "yes"
    return X, X.pop("play")
