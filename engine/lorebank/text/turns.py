"""What a passage's shape tells: who speaks, what it is headed, whether it asks."""

from collections.abc import Sequence

import regex

from lorebank.text.english import STOP_WORDS, word_set
from lorebank.text.sentences import sentence_spans

_LABEL = regex.compile(
    r"""
    (?:[\[(]\d[^\])\n]{0,30}[\])][ ]{0,2}|\d\d?:\d\d(?::\d\d)?[ ](?:[AP]M[ ])?)?  # a time
    \*{0,2}(?P<label>\p{L}[\p{L}\p{M}\d.'’_ -]{0,39}?)
    (?:[ ]?[\[(][^\])\n]{1,30}[\])])?                                            # a time or a part
    \*{0,2}(?::\*{0,2}(?=\s|\Z)|：\*{0,2})
    """,
    regex.VERBOSE,
)
_ROLES = word_set("user assistant system human ai agent bot customer me q a 用户 助手")
_PARTICLES = word_set("de del della di da van von der den la le bin al")
_FIELDS = word_set("""
    abstract action address age agenda amount answer attendees author background bcc bug category
    caution cc city code comment company conclusion cons context cost country critical date deadline
    debug decision description details directions due duration edit email error example exception
    fact fatal finding fix fixme from fyi goal hint id idea important info ingredients input
    instructions issue item key label level link location message method name nb next note
    objective observation option outcome output overview owner password path phone plan policy port
    price priority problem pros ps purpose quantity question re reason recommendation reference
    reminder request requirement response result risk role rule score section sent severity size
    solution source state status step subject summary tag task thought time tip title to todo topic
    total trace traceback type update url usage value version warn warning chapter part figure table
    monday tuesday wednesday thursday friday saturday sunday today yesterday tomorrow
    注意 备注 错误 警告 提示 地址 电话 姓名 日期 时间 标题 状态
""")
_MARKDOWN_HEADING = regex.compile(r"#{1,6}[ \t]+(\S.*)")
_LIST_ITEM = regex.compile(r"[-*+•>|`{\[<]|\d+[.)] ")
_SENTENCE_END = regex.compile(r"""[.!?…。！？]["'”’)\]]?\Z""")
_TRAILER = regex.compile(
    r"""(?r)(?:\[[^\[\]]*\]|\([^()]*\)|[:;]-?[)(DP]|[\s\p{So}\p{Sk}\p{Cf}\ufe0f*_"'”’])*+\Z"""
)
_ASKS = regex.compile(r"[?？؟][!！]*[)\]]?\Z")


def speaker_of(text: str) -> str | None:
    """Who speaks, if the passage opens as a turn of a conversation."""
    head = text.lstrip()[:400]
    match = _LABEL.match(head)
    if not match or not _is_speaker(label := match["label"].strip()):
        return None
    said, _, rest = head[match.end() :].partition("\n")
    subtitle = rest.strip() and _is_title_case(said) and not _LABEL.match(rest.lstrip())
    subtitle = subtitle or _is_restated(head.partition("\n")[0], rest)
    return None if subtitle and label.lower() not in _ROLES else label


def after_label(text: str) -> str:
    """The text without its opening "Label:", be that a speaker or a field."""
    text = text.lstrip()
    match = _LABEL.match(text)
    return text[match.end() :].lstrip() if match else text


def is_conversation(lines: Sequence[str]) -> bool:
    """Whether a paragraph's labelled lines are turns, not the fields of a form, a log or YAML."""
    if len(lines) > 1 and _is_restated(lines[0], lines[1]):
        return False
    labelled = [line for line in lines if _LABEL.match(line.lstrip())]
    turns = [(speaker, after_label(line)) for line in labelled if (speaker := speaker_of(line))]
    speakers = {speaker.lower() for speaker, _ in turns}
    spoken = [speaker.lower() for speaker, said in turns if _is_speech(said)]
    if 2 * len(spoken) > len(labelled) or _ROLES.intersection(spoken):
        return True
    if not turns or len(turns) < len(labelled):
        return False
    wordy = all(said[:1].isalpha() for _, said in turns)
    return len(turns) == 1 or speakers <= _ROLES or (wordy and len(speakers) < len(turns))


def heading_of(text: str) -> str | None:
    """The first line, if it is a Markdown heading, or a short title with more text under it."""
    line, _, rest = text.strip().partition("\n")
    line = line.strip()
    if len(line) > 120:
        return None
    if markdown := _MARKDOWN_HEADING.fullmatch(line):
        return regex.sub(r"\s#+\Z", "", markdown[1]).strip("* ") or None
    line = regex.sub(r"\A\*\*(.+)\*\*\Z", r"\1", line)
    return line if rest and _is_title(line, rest.lstrip()) and not speaker_of(text) else None


def is_question(text: str) -> bool:
    """Whether the last sentence asks something, whatever bracketed note or emoji follows it."""
    tail = text.rstrip()[-2000:]
    trailer = _TRAILER.search(tail)
    tail = (tail[: trailer.start()] if trailer else tail) or tail
    return any(_ASKS.search(tail[start:end][-20:]) for start, end in sentence_spans(tail)[-1:])


def _is_speaker(label: str) -> bool:
    words = label.split()
    if label.lower() in _ROLES:
        return True
    ends = {word.lower() for word in (words[0], words[-1])}
    if len(words) > 4 or (ends | {word.removesuffix("s") for word in ends}) & _FIELDS:
        return False
    if label.endswith(("Error", "Exception", "Warning")):
        return False
    if words[0].lower() in STOP_WORDS - {"will", "may"}:
        return False
    if label.lower() == label.upper():  # a script with no capitals to go by
        return len(label) <= (12 if len(words) > 1 else 6)
    return label[0].isupper() and all(not w[0].islower() or w in _PARTICLES for w in words)


def _is_speech(said: str) -> bool:
    return bool(_SENTENCE_END.search(said.rstrip()[-2:])) or len(said.split(maxsplit=5)) > 5


def _is_title_case(line: str) -> bool:
    words = [word for word in line.split() if word not in STOP_WORDS]
    return bool(words) and not any(w[0].islower() for w in words) and not _SENTENCE_END.search(line)


def _is_restated(line: str, rest: str) -> bool:
    """An article's first sentence often starts with its title."""
    title, rest = line.partition(" (")[0].strip(), rest.lstrip(' \n"“')
    goes_on = regex.match(r"[\"”,]? (?:\(|\p{Ll})", rest[len(title) : len(title) + 3])
    subtitled = " " in title and ":" not in line and rest.startswith(": ", len(title))
    restated = rest.startswith(title) and bool(goes_on or subtitled)
    return restated and _is_title_case(title.rstrip(".!?"))


def _is_title(line: str, rest: str) -> bool:
    if _is_restated(line, rest):
        return True
    if _LIST_ITEM.match(line) or line.endswith((",", ";", ":", "：")) or rest[:1].islower():
        return False
    if _LABEL.match(line) and _LABEL.match(rest):
        return False
    if _SENTENCE_END.search(line):
        return line.endswith((" Inc.", " Ltd.", " Jr.", " Sr.", " Co."))
    fits = len(line.split()) <= (14 if _is_title_case(line) else 8)
    return fits and not line[0].islower() and any(map(str.isalnum, line))
