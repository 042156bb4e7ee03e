"""Rounds estimated values, so that a knowledge file is readable."""


def round_significant(value: float, digits: int = 2) -> float:
    """Round to a number of significant digits."""
    return float(f"{value:.{digits}g}")
