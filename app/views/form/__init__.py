"""The parts of the form that starts a comparison."""
