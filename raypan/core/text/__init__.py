"""What a text holds besides its author's style: a pipeline's marks, and passages by others."""
