"""Prefixes that we have never seen: learnt from one line of a block, then recognised by shape on the others."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

EVERY_LINE = re.compile(rb"\n")

_LONGEST = 400
DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"000000000")  # so that texts which differ only in digits are equal
_TOKEN = re.compile(r"([\w.-]*\w)|(\s+)|(.)")
# The look-ahead leaves a word one way to match, so that the whole pattern takes linear time.
_WORD = r"[\w.-]*\w(?![.-]*\w)"
_WORD_IN_BYTES = r"[\w\x80-\xff.-]*[\w\x80-\xff](?![.-]*[\w\x80-\xff])"
_PROSE_ENDING = re.compile(r"(?:^|\s)[A-Za-z']+ [a-z']+[.,:]?\s*$")
_PREFIX_SIGN = re.compile(r"[\d\[\]|<>()@#=\t]")
_TORCH_RECORD = re.compile(
    r"(?P<stamp>(?P<level>[VIWEC])\d{4} \d\d:\d\d:[\d.]+ +\d+ [^\]]{1,300}:\d+\])"
    r"(?: \[(?P<id>!?[\d/_]+)\])?(?: \[__\w+\])? ?"
    r"|(?P<old_stamp>\[\d{4}-\d\d-\d\d [\d:,]+\])(?: \[(?P<old_id>[\d/_]+)\])?"
    r" torch[\w.]*: \[(?P<old_level>[A-Z])\w+\] ?"
)


class Margin(NamedTuple):
    """The shape of the text before a message: its punctuation, with any words and numbers between."""

    pattern: str
    regex: re.Pattern[str]

    def after(self, text: str) -> str | None:
        """The rest of a line, with its indentation; None if it starts differently."""
        if not self.pattern:
            return text
        found = self.regex.match(text)
        return text[found.end() :] if found else None

    def body(self, text: str) -> str:
        """The message of a line, which may lack the prefix."""
        found = self.pattern and self.regex.match(text)
        return (text[found.end() :] if found else text).lstrip()


def lines_beginning(beginning: str, margins: Iterable[Margin]) -> re.Pattern[bytes]:
    """For a watch: finds each line whose message has this beginning, after one of these margins or after none."""
    prefixes = "|".join(sorted({margin.pattern for margin in margins if margin.pattern}))
    # A pattern of bytes has no Unicode letters, and this one must stay within a line.
    prefixes = prefixes.replace(_WORD, _WORD_IN_BYTES).replace(r"\s", r"[ \t\r]")
    optional_prefix = f"(?:{prefixes})?" if prefixes else ""
    return re.compile(rf"\n{optional_prefix}[ \t\r]*(?![ \t\r])(?:{beginning})".encode())


def margin_of(lead: str) -> Margin:
    # Bytes are translated several times as fast as text.
    return _margin_of_masked(lead.strip().encode().translate(DIGITS_AS_ZERO))


@lru_cache(maxsize=1024)
def _margin_of_masked(masked: bytes) -> Margin:
    lead = masked.decode()
    return _margin(r"\s*" + _TOKEN.sub(_shape, lead) if lead and len(lead) <= _LONGEST else "")


@lru_cache(maxsize=256)
def _margin(pattern: str) -> Margin:
    return Margin(pattern, re.compile(pattern))


def _shape(token: re.Match[str]) -> str:
    return _WORD if token[1] else r"\s+" if token[2] else re.escape(token[3])


def is_prefix(lead: str) -> bool:
    """Whether the text before a message reads as a prefix, rather than as a sentence or a quotation."""
    if not lead or lead.isspace():
        return True
    ends_cleanly = lead[-1] in " \t:]|>)"
    return ends_cleanly and len(lead) <= _LONGEST and bool(_PREFIX_SIGN.search(lead)) and not _PROSE_ENDING.search(lead)


def is_quoted(text: str, position: int) -> bool:
    """Whether the text at this position is a string literal, as in a line of source."""
    return position > 0 and text[position - 1] in "\"'`"


class TorchRecord(NamedTuple):
    """A line from torch's logger, which repeats its prefix on every line of a message."""

    stamp: str
    level: str  # V, D, I, W, E or C
    compile_id: str | None
    body: str


def torch_record(text: str) -> TorchRecord | None:
    found = _TORCH_RECORD.search(text, 0, 700) if "]" in text else None
    if not found:
        return None
    stamp, level, compile_id, old_stamp, old_id, old_level = found.groups()
    return TorchRecord(stamp or old_stamp, level or old_level, compile_id or old_id, text[found.end() :])
