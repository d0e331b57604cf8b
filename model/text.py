"""Log text made safe to show."""

import re

# Colour and cursor sequences, and OSC strings such as links and titles.
ESCAPES = r"\x1b(?:\[[0-9:;<=>?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|\([0-B])"

_ESCAPES = re.compile(ESCAPES)
_VISIBLE = {
    **{code: chr(0x2400 + code) for code in range(0x20)},
    **dict.fromkeys([*range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)], "\ufffd"),
    **dict.fromkeys(range(0xD800, 0xE000), "\ufffd"),
    ord("\t"): "    ",
}


def printable(text: str) -> str:
    """One line with no escape or control character left: a terminal can only display it."""
    return text if text.isprintable() else _ESCAPES.sub("", text).translate(_VISIBLE)
