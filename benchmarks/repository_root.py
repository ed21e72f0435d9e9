"""Importing this lets a benchmark that is run as a script find the `scenes` package."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
