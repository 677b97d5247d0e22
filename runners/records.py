"""The base of every record that passes between layers or is stored as JSON."""

import hashlib
import json
from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Frozen and typed. A field added later needs a default, so that stored JSON still loads."""

    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="strings")

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        return self.model_copy(update=changes)


class StrictRecord(Record):
    """Refuses unknown fields, so that a misspelled option is not silently replaced by its default."""

    model_config = ConfigDict(extra="forbid")


def digest(*parts: object) -> str:
    """Hash records and plain JSON values. Fields at their default are left out, so new fields keep old keys."""
    text = json.dumps(parts, sort_keys=True, default=lambda part: part.model_dump(mode="json", exclude_defaults=True))
    return hashlib.sha256(text.encode()).hexdigest()
