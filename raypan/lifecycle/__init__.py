"""What is done to a model or corpus besides training: prepare, adapt, calibrate and promote."""
