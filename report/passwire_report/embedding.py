"""Data as it stands in the page's script element, and the room that it takes there."""

import json


def embedded(data: object) -> str:
    """With no "<", nothing in it can end the element or open a comment."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def size_of(data: object) -> int:
    return len(embedded(data).encode())
