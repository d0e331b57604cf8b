"""Keeps secrets out of a job's log and records: those on its command line, and well-known tokens.

Lengths are kept, since records point into the log. A secret may also be an ordinary word, as in `--password training`.
Masking that word everywhere could hide a NaN or spoil a record, so such a secret is masked only where that is safe.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from .secrets import TOKENS, Span, holds_log_word, is_log_word, secrets_in

_SHORTEST = 8  # a shorter one could be part of any word or number
_LONGEST_TOKEN = 2048
_AS_WORDS = bytes(ord("w" if chr(byte).isalnum() or chr(byte) in "_-" else " ") for byte in range(256))
_SHORTEST_TOKEN = b"w" * 20
_CHUNK = 1 << 20
_AFTER_ITS_NAME = rb"""(?i:token|key|secret|pass(?:word|wd|phrase)?|pwd?|auth|bearer)[\\"']*[\s=:,]{1,8}[\\"']*"""
_PLAIN_NAME = re.compile(r"[a-z_ ]+")
_NOT_A_LABEL = rb"""(?![\w]|[\\"']* ?[:=]| +[-+]?(?:\d|nan\b|inf\b))"""


class _Rule(NamedTuple):
    needle: bytes  # what any match holds. Looking for it is far quicker than searching for the pattern
    pattern: re.Pattern[bytes]  # its group 1 is the secret


_TOKEN_RULES = [_Rule(needle.encode(), re.compile(pattern.encode())) for needle, pattern in TOKENS.items()]


class Scrubber:
    def __init__(self, command: Sequence[str] = (), *, for_records: bool = False) -> None:
        """A value that is the name of a file is not taken for a secret."""
        secrets = [each for each in secrets_in(command) if len(each) >= _SHORTEST and not os.path.lexists(each)]
        self._rules = [rule for secret in secrets for rule in _rules(secret, for_records)]
        self._longest = _LONGEST_TOKEN + max((len(rule.needle) for rule in self._rules), default=0)
        self.knows_secrets = bool(secrets)

    def spans(self, data: bytes) -> list[Span]:
        # Two quick tests rule out most output: it lacks some byte of a token's needle, or has no word as long as one.
        tokens = [rule for rule in _TOKEN_RULES if all(map(data.__contains__, rule.needle))]
        if tokens and _SHORTEST_TOKEN not in data.translate(_AS_WORDS):
            tokens = []
        rules = [rule for rule in (*self._rules, *tokens) if rule.needle in data]
        return [found.span(1) for rule in rules for found in rule.pattern.finditer(data)]

    def unfinished_end(self, data: bytes) -> bytes:
        """The part in which a secret may have begun, to be looked at again with what follows."""
        end = data[-self._longest :]
        return end if self.knows_secrets else end.rpartition(b"\n")[2]  # no token spans lines

    def scrubbed(self, data: bytes) -> bytes:
        return with_asterisks(data, self.spans(data))

    def scrub_file(self, path: Path) -> None:
        """In place, so that others may go on appending to it."""
        with path.open("r+b") as file:
            offset = 0
            while data := file.read(_CHUNK) + file.readline(_CHUNK):
                for start, end in self.spans(data):
                    os.pwrite(file.fileno(), b"*" * (end - start), offset + start)
                offset += len(data)


def with_asterisks(data: bytes, spans: list[Span]) -> bytes:
    if not spans:
        return data
    masked = bytearray(data)
    for start, end in spans:
        masked[start:end] = b"*" * (end - start)
    return bytes(masked)


def _rules(secret: str, for_records: bool) -> Iterator[_Rule]:
    as_json = json.dumps(secret)[1:-1]
    for needle in map(os.fsencode, {as_json} if for_records else {secret, as_json}):
        found = b"(" + re.escape(needle) + b")"
        where_named = [_AFTER_ITS_NAME + found + rb"(?!\w)", b":" + found + b"@"]
        if is_log_word(secret):
            patterns = where_named
        elif _PLAIN_NAME.fullmatch(secret) or holds_log_word(secret):  # it could name a figure, or a record's field
            not_a_fields_value = rb'(?<!":")' if for_records else b""
            patterns = [*where_named, not_a_fields_value + rb"(?<![_/])" + found + _NOT_A_LABEL]
        else:
            patterns = [found]
        yield from (_Rule(needle, re.compile(pattern)) for pattern in patterns)
