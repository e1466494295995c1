"""Verification's files: the pairs, texts and labels that come in, and the answers that go out."""
