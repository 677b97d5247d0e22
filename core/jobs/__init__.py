"""Work that outlives a page or a command: the queue, its slots and the process that executes it."""
