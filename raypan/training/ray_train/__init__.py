"""Running the trainer on Ray Train's workers, fed by Ray Data."""
