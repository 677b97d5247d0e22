"""The programs that a bundle carries. They run on Python 3.10 with NumPy, away from trtdiff."""
