"""The typed tree of settings, and the YAML recipes that fill it."""
