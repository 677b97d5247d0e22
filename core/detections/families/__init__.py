"""For each layout, a function that maps its columns and one that finds a reason to choose it."""
