"""A line of the user's source, as it may be saved: without the tokens and passwords that are written in it.

The probe cannot load `re`, so this goes by simpler signs than runner/store/secrets.py does for a command line.
"""

from __future__ import annotations

from .system import read, reraise_if_the_jobs, stat

_MOST_SOURCE_BYTES = 1 << 20
_LONGEST_READ, _LONGEST_SAVED = 2000, 200
_MASK = "***"
_SECRET_NAMES = (
    *("token", "password", "passwd", "pwd", "passphrase", "secret", "auth", "authorization", "bearer", "login"),
    *("apikey", "api_key", "api-key", "access_key", "secret_key", "private_key", "_pass"),
)


def source_line(path: str, line: int, sources: dict[str, list[bytes]]) -> str:
    """Read here because the file may be on this node alone. Libraries' lines are left out, for size.

    `sources` remembers the files that have been read.
    """
    if "/lib/python" in path:
        return ""
    code = b"".join(source_lines(path, sources)[line - 1 : line]).strip()[:_LONGEST_READ].decode(errors="replace")
    return without_secrets(code)[:_LONGEST_SAVED]


def source_lines(path: str, sources: dict[str, list[bytes]]) -> list[bytes]:
    if path not in sources:
        try:
            sources[path] = read(path).splitlines() if 0 < stat(path).st_size <= _MOST_SOURCE_BYTES else []
        except (OSError, ValueError):
            reraise_if_the_jobs()
            sources[path] = []
    return sources[path]


def without_secrets(code: str) -> str:
    kept, names = "", list[str]()
    while code:
        start = min((index for index in map(code.find, "'\"#") if index >= 0), default=len(code))
        before, opening, code = code[:start], code[start : start + 1], code[start + 1 :]
        end = len(code) if opening == "#" else _string_end(code, opening)
        text, closing, code = code[:end], code[end : end + 1], code[end + 1 :]
        # The name may be a variable's, with a type after it, or the string before, as in {"token": "..."}.
        names = _names(before)[-2 if ":" in before and "=" in before else -1 :] or names
        is_named = opening != "#" and any(name.endswith(_SECRET_NAMES) for name in names)
        is_special_token = text.startswith(("<", "["))  # eos_token="</s>"
        hidden = is_named and len(text) >= 4 and not is_special_token
        kept += before + opening + (_MASK if hidden else " ".join(map(_masked_word, text.split(" ")))) + closing
        names = _names(text)[-1:] if text else names
    return kept


def _string_end(code: str, quote: str) -> int:
    index = 0
    while index < len(code) and code[index] != quote:
        index += 2 if code[index] == "\\" else 1
    return min(index, len(code))


def _names(text: str) -> list[str]:
    words = "".join(each if each.isalnum() or each in "_-" else " " for each in text.lower()).split()
    return [word for word in words if word not in ("f", "b", "r")]  # a string's prefix


def _masked_word(word: str) -> str:
    name, equals, _ = word.rpartition("=")
    if equals and name.lower().endswith(_SECRET_NAMES):
        return name + equals + _MASK
    has_password = ":" in word.partition("://")[2].rpartition("@")[0]
    runs = "".join(each if each.isalnum() else " " for each in word).split()
    return _MASK if has_password or any(map(_looks_random, runs)) else word


def _looks_random(run: str) -> bool:
    has_digit, has_letter = any(map(str.isdigit, run)), any(map(str.isalpha, run))
    return run.isascii() and has_letter and len(run) >= (16 if has_digit else 20)
