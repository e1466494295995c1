"""The two questions that raypan answers. Neither task imports the other."""
