"""A reference plus a matrix of cells: creating, planning, extending and reading one."""
