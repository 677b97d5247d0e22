"""Judges a run's outputs against the reference's. Bundles carry this code, so it needs only Python 3.8 and NumPy."""
