import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lorebank.text.clean import clean, clean_json
from lorebank.text.terms import terms
from lorebank.text.tokens import estimate_tokens, shorten


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("dock\0 nine", "dock nine"),
        ("late \ud83e", "late \ufffd"),
        ("\ud83ex\udd80y", "\ufffdx\ufffdy"),
        ("\ud83e\udd80", "🦀"),
        ("\ufeffé <|endofprompt|>", "\ufeffé <|endofprompt|>"),
    ],
)
def test_clean(text, cleaned):
    assert clean(text) == cleaned


def test_clean_json_reaches_keys_and_nested_strings():
    assert clean_json({"a\0": [1, None, {"b": "\ud83e"}]}) == {"a": [1, None, {"b": "\ufffd"}]}


@pytest.mark.parametrize(
    ("text", "least", "most"),
    [
        ("", 0, 0),
        ("The ferry leaves the north dock at noon.", 9, 12),
        ("1234567890" * 3, 10, 15),
        ("9f86d081-884c-7d65-9a2f-eaa0c55ad015", 20, 36),
        ("仓库的备用钥匙放在前台", 11, 22),
        ("🦀🌱🎉", 6, 12),
    ],
)
def test_estimate_tokens(text, least, most):
    assert least <= estimate_tokens(text) <= most


def test_shorten_cuts_at_a_word_border():
    assert shorten("red fox extraordinarily quick", 3) == "red fox"
    assert shorten("red fox", 3) == "red fox"


@settings(derandomize=True, database=None, deadline=None)
@given(st.text() | st.text("abcd E1 .\n钥"), st.integers(0, 20))
def test_shorten_gives_a_prefix_that_fits(text, tokens):
    short = shorten(text, tokens)
    assert text.startswith(short)
    assert estimate_tokens(short) <= tokens


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Where did the children go? They went running.", "child go go run"),
        ("Zoë's CAFÉ doesn’t open; we'll see", "zoe cafe open see"),
        ("ＡＢＣ Straße", "abc strass"),
        ("WHO told us that the U.S. IT desk has it", "who tell us it desk"),
        ("A crate is in Bay A or Bay C", "crate bay a bay c"),
        ("C, C++ and C#", "c c++ c#"),
        ("ERR_CONN_42", "err_conn_42 err conn 42"),
        ("getUserName", "getusernam get user name"),
        ("v1.2.3", "v1.2.3 v1 v 1 2 3"),
        ("PN-417.", "pn-417 pn 417"),
        ("ana@fern.org", "ana@fern.org ana fern org"),
        ("/var/log/app", "var/log/app var log app"),
        ("1,200 on May 7th", "1200 may 7"),
        ("备用钥匙 在 API里", "备用 用钥 钥匙 在 api 里"),
        ("ガス", "ガス"),
        ("किताब мой", "किताब мой"),
        ("x" * 100, "x" * 64),
    ],
)
def test_terms(text, expected):
    assert terms(text) == expected.split()
