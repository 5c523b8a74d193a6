"""One spelling for text that differs only in width, accents or invisible characters."""

import unicodedata

import regex

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""For a character class: the scripts in which spaces do not mark off each word."""
SPACED_LETTER = rf"[[\p{{L}}\p{{N}}]--[{UNSPACED}]]"
UNSPACED_LETTER = rf"[[\p{{L}}\p{{N}}]&&[{UNSPACED}]]"
WORD = rf"{SPACED_LETTER}[{SPACED_LETTER}\p{{M}}]*+"
"""A run of letters and digits in a spaced script. These patterns need `regex.V1`."""

_INVISIBLE = regex.compile(r"[\xad\u200c-\u200f\u2060\ufeff\ufe00-\ufe0f\u20e3™℠]")
# Normalising takes quadratic time in the length of a pile of marks.
_PILE = regex.compile(r"([\p{M}\uff9e\uff9f]{8})[\p{M}\uff9e\uff9f]+")
_ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Hebrew}\p{Arabic}])\p{Mn}+|(?<=[еЕ])\u0308")
_PLAIN = str.maketrans(
    dict(zip("øØłŁđĐıʼ’‘‐‑", "oOlLdDi'''--", strict=True))
    | {"æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE"}
)


def fold(text: str) -> str:
    """NFKC without accents. Case stays, and so do the marks that are letters in their script."""
    if text.isascii():
        return text
    apart = unicodedata.normalize("NFKD", _PILE.sub(r"\1", _INVISIBLE.sub("", text)))
    return unicodedata.normalize("NFC", _ACCENT.sub("", apart)).translate(_PLAIN)
