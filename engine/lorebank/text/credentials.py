"""Find credentials in text by their shape, in linear time.

Each pattern begins with a fixed mark, and each repeat in it is bounded or never given back.
"""

import re

REDACTED = "[redacted]"

_NAME = (
    r"(?i:password|passwd|passphrase|pwd|secret|token|credentials?"
    r"|(?:api|access|account|admin|private|secret)[ _-]?key)"
)
_ISSUED = (
    r"sk-(?=[\w-]{0,100}?[\dA-Z])[\w-]{20,}+",  # OpenAI, Anthropic and their like
    r"[sr]k_(?:live|test)_\w{16,}+|whsec_\w{24,}+",  # Stripe
    r"gh[pousr]_\w{30,}+|github_pat_\w{30,}+|glpat-[\w-]{20,}+",
    r"(?:AKIA|ASIA)[A-Z\d]{16}\b",  # AWS
    r"AIza[\w-]{35}|ya29\.[\w-]{20,}+",  # Google
    r"xox[abeprs]-[\w-]{10,}+|xapp-\d-[\w-]{10,}+",  # Slack
    r"(?:hf|npm|gsk|lbk)_[A-Za-z\d]{30,}+|pypi-[\w-]{50,}+",
    r"SG\.[\w-]{16,64}+\.[\w-]{16,}+",  # SendGrid
    r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+",  # a JSON Web Token
)
_PEM = r"[A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_VALUE = r"[^\s\"'`]{5,}(?<![.,;)}\]])"
_NO_WORD = r"(?=[^\s\"'`]{0,40}?[\d@#$%^&*+=_])"  # "the secret is patience" holds no credential

# A pattern's one group is the secret.
_PATTERNS = tuple(
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"(-----BEGIN {_PEM}(?:(?:[^-]++|-(?!----))*+-----END {_PEM}|(?:\s++[\w+/=]{{16,}}+)++))",
        rf"(?<![\w-])({'|'.join(_ISSUED)})",
        r"://[^\s:/@]{0,200}+:([^\s/]{1,200})@",
        r"hooks\.slack\.com/services/([\w/]{20,}+)",
        r"(?i:authorization[\"']?: {0,3}[\"']?(?:basic|bearer|token)) ([\w.~+/=-]{8,}+)",
        rf"\b(?i:bearer) {_NO_WORD}([\w.~+/=-]{{16,}}+)",
        rf"{_NAME}[\"']? {{0,3}}[:=] {{0,3}}(?:\"([^\"\n]{{4,500}}+)\"|'([^'\n]{{4,500}}+)')",
        rf"{_NAME}(?:=|(?: {{0,3}}[:=] {{0,3}}| is:? )[\"'`]?{_NO_WORD})(?!\[redacted)({_VALUE})",
    )
)
_NAMED = re.compile(rf"{_NAME}\Z")


def redact(text: str) -> str:
    for pattern in _PATTERNS:
        text = pattern.sub(_hidden, text)
    return text


def names_a_secret(field: str) -> bool:
    """Whether whatever a field of this name holds is a credential, as with `db_password`."""
    return bool(_NAMED.search(field))


def _hidden(found: re.Match[str]) -> str:
    start, end = found.span(found.lastindex or 0)
    return found.string[found.start() : start] + REDACTED + found.string[end : found.end()]
