"""Errors that are meant for the user."""


class Refused(Exception):
    """Input or usage that trtdiff turns down. The message is plain text that names the cause and what to do."""


class NotFound(Refused):
    """No comparison, cell or link has this id."""
