"""scikit-learn's interface of histogram boosting, on the same loop."""
