"""Where things are kept: files by hash, rows in SQL."""
