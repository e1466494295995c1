"""Pretrained backbones, their tokenizers, and their fast paths."""
