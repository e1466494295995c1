from raypan.analysis.inputs import shown

__all__ = ["shown"]
