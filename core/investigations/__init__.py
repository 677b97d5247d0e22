"""Chains of cells that answer a question about a bad one: bisect, workaround, locate and reduce."""
