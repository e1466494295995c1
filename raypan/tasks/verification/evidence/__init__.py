"""The parts of the evidence model: a reference's statistics, the network, and its episodes."""
