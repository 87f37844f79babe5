"""Before Python 3.11.5, which Debian 12 lacks, `(?:ab|c)*+` can keep a part of a failed repeat. `(?>ab|c)*+` cannot."""

import pkgutil
import re
from importlib import import_module
from re import _parser

import pipelines


def possessive_bodies(node):
    if isinstance(node, tuple) and node and node[0] is _parser.POSSESSIVE_REPEAT:
        yield node[1][2]
    if isinstance(node, tuple | list | _parser.SubPattern):
        for child in node:
            yield from possessive_bodies(child)


def is_safe(body):
    return body.getwidth() == (1, 1) or (len(body) == 1 and body[0][0] is _parser.ATOMIC_GROUP)


def test_a_possessively_repeated_group_is_atomic():
    names = [name for _, name, _ in pkgutil.walk_packages(pipelines.__path__, "pipelines.") if ".beam" not in name]
    patterns = [
        value for name in names for value in vars(import_module(name)).values() if isinstance(value, re.Pattern)
    ]
    assert len(patterns) > 50
    parsed = {each.pattern: _parser.parse(each.pattern, each.flags) for each in patterns}
    assert [text for text, tree in parsed.items() if not all(map(is_safe, possessive_bodies(tree)))] == []
