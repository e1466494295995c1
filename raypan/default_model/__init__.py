"""The verifier that comes with raypan: the stylometric recipe, trained on public-domain books."""

from pathlib import Path

FOLDER = Path(__file__).parent / "model"
