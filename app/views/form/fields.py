"""What the parts of the form share: errors shown at their field, and a memory that lasts for one visit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import streamlit as st

from app.views import text
from core.errors import Refused
from core.home import Home
from core.records import Comparison

T = TypeVar("T")
MEMORY = "form-memory"


@dataclass(frozen=True)
class Form:
    """Streamlit forgets a field that is left out of one run. So a part draws all its fields, whatever is wrong."""

    home: Home
    like: Comparison | None
    """The comparison that is being repeated on another model."""
    memory: dict[str, Any]
    faults: list[str] = field(default_factory=list)
    """The fields that hold something wrong."""

    @contextmanager
    def checking(self, name: str) -> Iterator[None]:
        """If the block refuses what a field holds, say so here, and go on with the rest of the form."""
        with text.refusals():
            try:
                yield
            except (Refused, OSError):
                self.faults.append(name)
                raise

    def once(self, key: str, given: object, read: Callable[[], T]) -> T:
        """Read files again only when `given` has changed. A refusal is remembered too."""
        if key not in self.memory or self.memory[key][0] != given:
            try:
                self.memory[key] = given, read()
            except Refused as refusal:
                self.memory[key] = given, refusal
        if isinstance(found := self.memory[key][1], Refused):
            raise Refused(str(found))
        return cast(T, found)


def open_form(home: Home, like: Comparison | None, first_field: str) -> Form:
    """Streamlit clears the fields when the user leaves the page, and the memory goes with them."""
    if first_field not in st.session_state or MEMORY not in st.session_state:
        st.session_state[MEMORY] = {}
    return Form(home, like, st.session_state[MEMORY])
