"""Build options in trtexec's spelling, and what they come to on each runner."""
