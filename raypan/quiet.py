"""Keeps the libraries from calling out. They read these variables when they are imported."""

import os

_DEFAULTS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
}


def stay_offline() -> None:
    """Switch off telemetry and cloud metadata look-ups, except where the user chose otherwise."""
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
