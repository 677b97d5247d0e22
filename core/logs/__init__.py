"""Build logs: reading, comparing and explaining them."""
