"""What every task and model builds on: their interfaces, the model folder and calibration."""
