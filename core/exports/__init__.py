"""What leaves an installation, and comes into another: reports, issue text, tables and bundles."""
