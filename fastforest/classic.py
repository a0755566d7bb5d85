"""Quinlan's ID3 and C4.5, which give each level of a category a branch of its own."""

from fastforest._learners.classic.estimators import C45Classifier, ID3Classifier

__all__ = ["C45Classifier", "ID3Classifier"]
