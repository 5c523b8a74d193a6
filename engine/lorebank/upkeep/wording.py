"""What code can tell from the words of two facts. It overrules the LLM."""

import regex

from lorebank.text.english import word_set
from lorebank.text.terms import terms

_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}'’-]*")
_OPENER = regex.compile(
    r"(?i)^(?:(?:as of|in|on|at|since|from|after|before|starting)\b[^,]{0,40},"
    r"|(?:now|currently|today|yesterday|recently|previously|however|update)\b[,:]?)\s*"
)
_ROLE = regex.compile(
    r"(?i)\b(?:(?:is|was|are|became)\s+(?:now\s+)?(?:the|our|their|my|\w+['’]s)\s"
    r"|(?:leads|heads|owns|manages|chairs|took over|takes over|replaced|succeeded)\b)"
)
_DENIAL = regex.compile(r"(?i)\b(?:not|no|never|none|cannot|without)\b|n['’]t\b")
_NUMBERS = word_set("""
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety
    hundred thousand million billion dozen half twice first second third fourth fifth
""")


def may_conflict(first: str, second: str) -> bool:
    """False if each names a subject that the other leaves out, unless they compete for one role."""
    own, other = set(terms(first)), set(terms(second))
    if _subject(first) <= other or _subject(second) <= own:
        return True
    return bool(_ROLE.search(first) and _ROLE.search(second) and own & other)


def may_repeat(first: str, second: str) -> bool:
    """False if they differ in a number, a name, the order of these, a denial or their object."""
    if _end_apart(terms(first), terms(second)):
        return False
    marked = {*marks(first), *marks(second)}
    own, other = ([term for term in terms(text) if term in marked] for text in (first, second))
    denials = {len(_DENIAL.findall(text)) for text in (first, second)}
    return len(denials) == 1 and list(dict.fromkeys(own)) == list(dict.fromkeys(other))


def marks(text: str) -> set[str]:
    """The terms of the text's numbers and capitalised words."""
    marked = " ".join(word for word in _WORD.findall(text) if _is_mark(word))
    return set(terms(marked))


def _end_apart(own: list[str], other: list[str]) -> bool:
    """Alike but for the last term, as "repairs harps" and "repairs violins" are."""
    return len(own) == len(other) and own[:-1] == other[:-1] and own[-1:] != other[-1:]


def _subject(text: str) -> set[str]:
    """The name that the sentence opens with, as in "Heron" or "the pump 417"; else nothing."""
    words = _WORD.findall(_OPENER.sub("", text))
    start = next((n for n, word in enumerate(words) if terms(word)), len(words))
    end = next((n for n in range(start + 1, len(words)) if not _is_mark(words[n])), len(words))
    name = words[start:end]
    return set(terms(" ".join(name))) if any(map(_is_mark, name)) else set()


def _is_mark(word: str) -> bool:
    return word != word.lower() or any(map(str.isnumeric, word)) or word in _NUMBERS
