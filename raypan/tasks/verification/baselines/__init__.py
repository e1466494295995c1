"""The counting behind PAN's two baselines."""
