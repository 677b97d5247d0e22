"""Keeps a home in order over months: deleting, the quota, stale files, backup and restore."""
