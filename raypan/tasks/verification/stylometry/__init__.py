"""The parts of the stylometric verifier: n-gram profiles, a metric, and a pair classifier."""
