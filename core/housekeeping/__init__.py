"""Maintenance of a home: deleting, the quota, stale files, backup and restore."""
