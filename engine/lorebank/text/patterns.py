"""Patterns for bank ids, in which `*` stands for any text and all else for itself."""


def matches(pattern: str, text: str) -> bool:
    """If the text is a pattern too, this says whether all that it matches is matched."""
    if "*" not in pattern:
        return pattern == text
    first, *inner, last = pattern.split("*")
    if not text.startswith(first):
        return False
    rest = text[len(first) :]
    for part in filter(None, inner):
        _, found, rest = rest.partition(part)
        if not found:
            return False
    return rest.endswith(last)


def as_like(pattern: str) -> str:
    """The same pattern for SQL's LIKE."""
    return pattern.translate(str.maketrans({"\\": "\\\\", "%": "\\%", "_": "\\_", "*": "%"}))
