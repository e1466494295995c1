"""Running the trainer on Ray Train's workers, and starting them again when they fail."""
