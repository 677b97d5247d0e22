"""The program that a bundle carries. It runs on Python 3.8 with NumPy 1.17, without trtdiff."""
