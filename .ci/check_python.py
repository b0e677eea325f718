"""Stops `make` on a Python that Bytewax has no wheels for."""

import platform
import sys

if platform.python_version_tuple()[:2] not in (("3", "11"), ("3", "12")):
    sys.exit(
        "Headrace needs Python 3.11 or 3.12, and this is "
        + platform.python_version()
        + ". Install one of them, and name it if need be: make PYTHON=/path/to/python3.12"
    )
