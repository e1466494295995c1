"""The paragraphs of a question's text are found as those of a bulk job's are."""

from raypan.core.text.prose import READINGS, Paragraph, Reading, paragraphs, reading_of, unwrapped

__all__ = ["READINGS", "Paragraph", "Reading", "paragraphs", "reading_of", "unwrapped"]
