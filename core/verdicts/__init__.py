"""What a stored result means beside the reference. Computed on reading; nothing here starts a job."""
