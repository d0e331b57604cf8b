"""Finds the secrets on a command line, so that no saved run or report holds them."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

MASK = "***"

_SECRET_NOUNS = {"authorization", "bearer", "cookie", "credential", "credentials", "jwt"}
_SECRET_ENDINGS = ("password", "passwords", "passwd", "passphrase", "secret", "secrets", "sshpass")
# These name ordinary things too (sigma, patience), so a small number after one is no secret.
_DOUBTFUL_NOUNS = {"pat", "pw", "sig", "signature", "token"}
# These mostly name something else (--text-key, --first-pass), and are secrets only with some further sign.
_WEAK_NOUNS = {"auth", "key", "keys", "pass", "pwd"}
_SECRET_KINDS = {
    *("access", "account", "admin", "api", "app", "auth", "client", "encryption", "license", "master", "private"),
    *("secret", "signing", "user", "db", "mysql", "redis", "smtp", "hf", "hub", "openai", "wandb"),
}
# A key of one of these kinds is no secret, whatever its value looks like.
_ORDINARY_KINDS = {"cache", "group", "image", "input", "label", "loss", "metric", "output", "sort", "target", "text"}
# `token` mostly names a secret, except after one of these.
_VOCABULARY = {
    *("bos", "eos", "eod", "eol", "eom", "eot", "boi", "eoi", "pad", "padding", "unk", "unknown", "sep", "cls", "mask"),
    *("stop", "start", "end", "blank", "fill", "special", "image", "video", "audio", "placeholder", "initializer"),
    *("instance", "class", "think", "trigger", "assistant", "response", "prefix", "middle", "suffix", "separator"),
    *("per", "next", "first", "last", "max", "min", "num", "new", "no"),
}
# A name that ends in one of these tells about a secret, and does not hold it.
_DESCRIPTIONS = {
    *("file", "path", "dir", "env", "var", "name", "id", "ids", "type", "url", "header", "length", "len", "size"),
    *("expiry", "ttl", "timeout", "limit", "budget", "count", "column", "field", "stdin"),
}

# A log is read by words such as these, so a value that holds one is never masked throughout it.
_LOG_WORDS = {
    *("loss", "losses", "step", "steps", "epoch", "epochs", "iter", "iteration", "nan", "inf", "grad", "norm", "time"),
    *("train", "training", "eval", "val", "valid", "validation", "forward", "backward", "rank", "cuda", "memory"),
    *("error", "errors", "exception", "traceback", "warning", "warnings", "interrupt", "timeout", "signal", "killed"),
    *("fault", "segmentation", "aborted", "terminated", "cancelled", "failed", "failures", "passed", "skipped"),
    *("collected", "summary", "session", "autotune", "autotuning", "compile", "compiled", "compiling", "recompiling"),
}

_WORD = r"(?:(?:[A-Z]?[a-z]{1,15}(?:[A-Z][a-z]{1,15})*|[A-Z]{1,12})\d{0,3}|\d{1,4})"
_WORDS = re.compile(rf"{_WORD}(?:[-_./, ]{_WORD})*")  # train_loss, val/top1, OutOfMemoryError
_NUMBER = re.compile(r"[-+\d.,:]+")
_WORDS_OF_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_RUN_TOGETHER = re.compile(rf"({'|'.join(_SECRET_KINDS)})(key|pass|token)$")
_NO_SECRET = re.compile(r"(?i)true|false|none|null|\$\{?\w+\}?|\$\(.*|\*\*\*|[\w~./-]*\.(?:py|sh|json|ya?ml|txt|pem)")
_VOCABULARY_ENTRY_OR_NUMBER = re.compile(r"<.*>|\[.*\]|-?\d{1,6}(?:\.\d+)?")
_RANDOM = re.compile(r"(?=.*\d)(?:(?=.*[A-Za-z])[A-Za-z0-9+=]{20,}|(?=.*[A-Z])(?=.*[a-z])[\w+=-]{10,})")
_NAME = re.compile(r"\w[\w.]*")
_LONG_OPTION = re.compile(r"--(?:\w|$)")

_NOT_NEXT_SETTING = r"(?!,[\w.-]+=)"  # as in token=…,lr=3e-4
_VALUE = (
    r'\\"(?P<escaped>[^"\\]*)'
    r'|"(?P<double>(?:[^"\\]|\\.)*)'
    r"|\$?'(?P<single>[^']*)"
    rf"""|(?P<bare>(?:{_NOT_NEXT_SETTING}[^\s"';&|\\]|\\[^"\n]){{1,4096}})"""
)
_WHOLE_SETTING = re.compile(rf"\+*(?P<name>[\w.-]+)=(?P<value>(?:{_NOT_NEXT_SETTING}.)+)", re.DOTALL)
# Inside one word, such as a script, JSON or a URL. Values are looked ahead at, since one may hold a setting.
_INNER_SETTINGS = tuple(
    re.compile(rf"{before}(?={_VALUE})")
    for before in (
        r"(?<![\w.-])(?P<name>[\w.-]+)=",  # NAME=value
        r"""(?<![\w.-])(?P<name>[\w.-]+)\\?["']?\s?:(?!:)\s*(?!(?:Bearer|Basic|[Tt]oken) )""",  # "name": value
        r"""(?<![\w.-])(?P<name>[\w.-]+)(?:["']\])? ?= ?(?=["'])""",  # environ["NAME"] = "value"
        r"(?<!\S)(?P<name>-[\w.-]+)(?:\s|\\\n)+(?!-)",  # --name value
        r"""["'](?P<name>--[\w.-]+)["'][,\s]+(?=["'][^-])""",  # "--name", "value"
    )
)
# Tokens that are known by their own shape, each under a piece of text that it always holds.
TOKENS = {
    "hf_": r"(hf_[A-Za-z0-9]{20,})",
    "gh": r"(gh[pousr]_[A-Za-z0-9]{20,})",
    **{start: rf"({start}[\w-]{{20,}})" for start in ("github_pat_", "wandb_v1_", "glpat-")},
    "xox": r"(xox[abprs]-[\w-]{20,})",
    "sk-": r"(sk-(?<![\w/-]sk-)(?=[\w-]*\d)[\w-]{20,})",
    **{start: rf"({start}[A-Z0-9]{{16}})\b" for start in ("AKIA", "ASIA")},
    ".eyJ": r"(eyJ[\w-]{8,1024}\.eyJ[\w-]{5,}\.[\w-]+)",
}
# These give themselves away, whatever they are called. Each has its secret in group 1.
_SHAPES = (
    re.compile(r"://[^\s/:@]*:([^\s/]+)@"),
    re.compile(r"://[\w.-]+:(?!\d+/)([\w+=]*/[\w+=/]{1,200})@"),  # a password in base64
    re.compile(r"://([\w-]{20,})@"),
    # user:password@host, with no scheme
    re.compile(r"(?<![\w./:-])[\w.-]+:([^\s/:@]+)@(?:[\w-]+\.[\w.-]*[\w-]|localhost|(?!sha256:)[\w-]+:\d)"),
    re.compile(r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]+)"),
    re.compile(r"(?i)\b(?:bearer|authorization: ?(?:basic|token)) ([\w.~+/=-]{6,})"),
    re.compile(r"\bCookie: ([^\"'\n]+)"),
    *map(re.compile, TOKENS.values()),
)
# Programs that take a secret without naming it. These are sought in the whole command, joined by spaces.
_UNNAMED = r"""["']?([^\s;&|"'$-][^\s;&|"']*)"""
_SAME_COMMAND = r"[^;&|]{0,200}?"
_USAGES = (
    re.compile(rf"\bwandb login (?:--(?:relogin|verify|cloud|host[= ]\S+) )*{_UNNAMED}"),
    re.compile(rf"\b(?:sshpass|(?:docker|podman) login\b{_SAME_COMMAND}) -p ?{_UNNAMED}"),
    re.compile(rf"\bmysql(?:dump)?(?: {_SAME_COMMAND})? -p{_UNNAMED}"),
    re.compile(rf"\bredis-cli\b{_SAME_COMMAND} -a {_UNNAMED}"),
    re.compile(rf"\baws configure set \w+_(?:key|token) {_UNNAMED}"),
    re.compile(rf"\becho {_UNNAMED}[\"']? ?\|{_SAME_COMMAND}(?:--password-stdin|--with-token)"),
    re.compile(rf"\bcurl\b{_SAME_COMMAND} (?:-u ?|--user[ =])[\"']?[^\s:]+:([^\s\"']+)"),
)

Span = tuple[int, int]


def masked(command: Sequence[str]) -> list[str]:
    words: list[str] = []
    for word, spans in zip(command, _spans(command), strict=True):
        kept, position = "", 0
        for start, end in sorted(spans):
            if start >= position:
                kept += word[position:start] + MASK
            position = max(position, end)
        words.append(kept + word[position:])
    return words


def secrets_in(command: Sequence[str]) -> set[str]:
    return {word[start:end] for word, spans in zip(command, _spans(command), strict=True) for start, end in spans}


def is_log_word(value: str) -> bool:
    """Whether a log's reader may go by it: a number, or a name such as val_loss or RuntimeError."""
    return bool(_NUMBER.fullmatch(value) or (_WORDS.fullmatch(value) and holds_log_word(value)))


def holds_log_word(value: str) -> bool:
    return any(word.lower() in _LOG_WORDS for word in _WORDS_OF_NAME.findall(value))


def _spans(command: Sequence[str]) -> Iterator[list[Span]]:
    """For each word, where its secrets are."""
    line = " ".join(command)
    unnamed = [found.span(1) for usage in _USAGES for found in usage.finditer(line)]
    previous, offset = "", 0
    for word in command:
        spans = list(_spans_within(word, previous))
        spans += [(start - offset, end - offset) for start, end in unnamed if 0 <= start - offset < len(word)]
        follows_option = previous.startswith("-") and "=" not in previous and not _LONG_OPTION.match(word)
        follows_name = _NAME.fullmatch(previous) and _RANDOM.fullmatch(word)  # as yacs takes MODEL.TOKEN X
        if (follows_option or follows_name) and _is_secret(previous, word):
            spans.append((0, len(word)))
        yield spans
        previous, offset = word, offset + len(word) + 1


def _spans_within(word: str, previous: str) -> Iterator[Span]:
    whole = _WHOLE_SETTING.match(word)
    # With a space, it may as well be a shell's script that begins with a variable.
    is_one_setting = " " not in word or word.startswith("-") or previous in ("env", "-e", "--env") or "=" in previous
    if whole and is_one_setting and _is_secret(whole["name"], whole["value"]):
        yield whole.span("value")
    for setting in _INNER_SETTINGS:
        for found in setting.finditer(word):
            value = found.lastgroup or ""
            if _is_secret(found["name"], found[value]):
                yield found.span(value)
    for shape in _SHAPES:
        yield from (found.span(1) for found in shape.finditer(word))


def _is_secret(name: str, value: str) -> bool:
    words = [part for word in _WORDS_OF_NAME.findall(name) for part in _RUN_TOGETHER.split(word.lower()) if part]
    if not words or not value or _NO_SECRET.fullmatch(value):
        return False
    noun = words[-1]
    kind = words[-2] if len(words) > 1 else ""
    is_plain = bool(_VOCABULARY_ENTRY_OR_NUMBER.fullmatch(value))
    if noun in _SECRET_NOUNS or noun.endswith(_SECRET_ENDINGS):
        return True
    if noun in ("key", "keys") and kind in _ORDINARY_KINDS:
        return False
    # Passwords are often words, but keys and signatures that are words name a column or a metric.
    may_be_word = noun in ("token", "pw", "pass", "pwd", "auth") or kind in _SECRET_KINDS
    if noun in _WEAK_NOUNS | _DOUBTFUL_NOUNS and not may_be_word and _WORDS.fullmatch(value):
        return False
    if noun in _DOUBTFUL_NOUNS:
        return kind not in _VOCABULARY and not is_plain
    if noun in _WEAK_NOUNS:
        if kind in _SECRET_KINDS or _RANDOM.fullmatch(value):
            return True
        # KAGGLE_KEY, --pass and --auth; not --pass backward, PWD=/job or --auth none.
        is_likely = name.isupper() or (not kind and noun != "key")
        is_short_word = value.isalpha() and len(value) < 8
        return is_likely and not (is_plain or is_short_word or is_log_word(value) or value.startswith("/"))
    # HF_TOKEN_READ and api_key_prod; not hf_token_file.
    names_secret = any(a in _SECRET_KINDS and b in ("key", "secret", "token") for a, b in pairwise(words))
    return names_secret and noun not in _DESCRIPTIONS and not is_plain
