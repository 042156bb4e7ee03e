"""The locations of the real data and of the reference implementations."""

import os
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[1]
DATA_DIRECTORY = Path(os.environ.get("POINTPRIOR_DATA", REPOSITORY_ROOT.parent / "shared" / "data"))
REFERENCE_DIRECTORY = DATA_DIRECTORY.parent / "yardsticks"
PREDICTED_DIRECTORY = DATA_DIRECTORY / "predicted"
DELFT_PATH = PREDICTED_DIRECTORY / "randlanet" / "delft.laz"

IGN_IGNORED_CODES = [64, 65, 66, 67]
"""IGN's own class codes, which no classifier here produces and which are not scored."""
