from raypan.corpus.accounts import build as stage

__all__ = ["stage"]
