"""What people touch: pages, HTTP routes and the command line."""
