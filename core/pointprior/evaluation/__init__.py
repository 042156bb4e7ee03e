"""Accuracy against ground truth: scores, the HTML report and the parameter sweep."""
