"""The fault catalogue, scoring, diagnosis, shrinking, probing and sweeps."""
