"""Networks and their encoders: what the models that learn by gradient descent have in common."""
