"""The reproducer and the code that it imports must run on Python 3.8 with NumPy 1.17, as Jetson boards have."""

import ast
import re

from core.exports.reproducer_plan import REPRODUCER, reproducer_imports
from runners.execute import WORKER

SOURCES = [WORKER, REPRODUCER, *reproducer_imports().values()]
TOO_NEW = re.compile(r"\.remove(pre|suf)fix\(|\bstrict=|numpy\.typing|\bSelf\b|functools\.cache\b|\.pairwise\(|\|=? \{")
NEWER_GENERICS = re.compile(r"\b(dict|list|set|tuple|ndarray)\[|\| None")


def test_no_newer_syntax_or_library_call_is_used():
    for path in SOURCES:
        text = path.read_text()
        tree = ast.parse(text, feature_version=(3, 8))
        assert not TOO_NEW.search(text), path
        aliases = [ast.unparse(node) for node in tree.body if isinstance(node, ast.Assign)]
        assert not any(map(NEWER_GENERICS.search, aliases)), path
        abstract = re.findall(r"\w+", "".join(re.findall(r"from collections\.abc import (.*)", text)))
        bases = [ast.unparse(base) for node in tree.body if isinstance(node, ast.ClassDef) for base in node.bases]
        assert not [code for code in aliases + bases for name in abstract if re.search(rf"\b{name}\[", code)], path
        assert "from __future__ import annotations" in text or not NEWER_GENERICS.search(text), path
