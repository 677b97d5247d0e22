"""The [access] table of the settings file."""

from runners.records import Record


class AccessSettings(Record):
    pass
