"""What the models that learn by gradient descent have in common."""
