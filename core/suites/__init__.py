"""Several models, each compared on a baseline and a candidate, with one decision."""
