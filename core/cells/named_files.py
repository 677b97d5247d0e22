"""The stored files that a record names. They are found by their type, so that no new field can be overlooked."""

from collections.abc import Iterator
from functools import cache
from typing import get_args

from core.records import Hash
from core.store.files import ABSENT, HASH
from runners.records import Record


def files_in(record: Record) -> set[str]:
    return set(_walk(record, False)) - {ABSENT}


def _walk(value: object, holds_hashes: bool) -> Iterator[str]:
    if isinstance(value, Record):
        for name, is_typed in _fields_of(type(value)).items():
            yield from _walk(getattr(value, name), is_typed)
    elif isinstance(value, dict | tuple | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _walk(part, holds_hashes)
    elif holds_hashes and isinstance(value, str) and HASH.fullmatch(value):
        yield value


@cache
def _fields_of(kind: type[Record]) -> dict[str, bool]:
    return {name: _mentions_hash(field.rebuild_annotation()) for name, field in kind.model_fields.items()}


def _mentions_hash(annotation: object) -> bool:
    return annotation == Hash or any(map(_mentions_hash, get_args(annotation)))
