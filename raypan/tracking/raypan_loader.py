"""MLflow imports a copy of this file, which lies in each registered model beside raypan's code."""

import sys
from pathlib import Path
from typing import Any

ARCHIVE = "raypan.zip"


def _load_pyfunc(path: str) -> Any:
    """Load the model with an installed raypan, or else with the copy beside this file."""
    if (code := str(Path(__file__).with_name(ARCHIVE))) not in sys.path:
        sys.path.append(code)
    from raypan.tracking import pyfunc

    return pyfunc._load_pyfunc(path)
