"""What built engines are made of, and how fast they run."""
