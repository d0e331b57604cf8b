"""Who printed a line. Open tables and tracebacks belong to a stream, named by identity and never by a clock."""

import re
from collections.abc import Callable, Mapping
from typing import AnyStr, NamedTuple, TypeVar, cast

import stringzilla

from .prefixes import (
    BEFORE_LABEL,
    CLOCK,
    CONTAINER_LABEL,
    LABEL,
    NUMBER,
    PROCESS_MARKERS,
    PROCESS_TAG,
    RANK_TAGS,
    ROLE_LABEL,
    TORCH_TAG,
    TagKind,
)

Value = TypeVar("Value")

_contains = cast(Callable[..., bool], stringzilla.contains)  # pyright: ignore[reportUnknownMemberType]

# The markers without their digits, so that there are few to search for.
_TAG_SIGNS = tuple({marker.rstrip("0123456789") for tag in RANK_TAGS.values() for marker in tag.markers})
_TAG_STARTS = "[(0123456789"  # of a label, a pod's name, or a clock before either
_TAG_REACH = 240
_RANK_TAG = "|".join(f"{tag.before}(?P<{kind}>{NUMBER}){tag.after}" for kind, tag in RANK_TAGS.items())
_DISTINCT_TAG = re.compile(f"(?P<name>{_RANK_TAG}|{PROCESS_TAG})")
# torchtitan names torchrun's role "rank", so a local rank stands before torch's own tag: `[rank1]:[rank9]: `.
_INNER_TORCH_TAG = re.compile(f"{TORCH_TAG.pattern} ")
_CONTAINER = re.compile(rf"{CLOCK}(?P<name>{CONTAINER_LABEL})")
_LABEL = re.compile(
    rf"{BEFORE_LABEL}(?: {{1,5}}(?=\d+:))?(?P<name>(?! ){LABEL.before}(?P<label>\d{{1,5}}){LABEL.after}(?= |$)"
    rf"|{ROLE_LABEL.before}(?P<role>\d{{1,5}}){ROLE_LABEL.after})"
)
_MAX_STREAMS = 100_000


class Tag(NamedTuple):
    kind: TagKind
    rank: int


class Stream:
    """A process, as far as prefixes tell. `[default0]:[rank0]:` is a child of `[default0]:`."""

    __slots__ = ("all", "children", "lineage", "parent", "rank", "singly_until", "tag")

    def __init__(self, streams: "Streams", parent: "Stream | None", tag: Tag | None, rank: int | None) -> None:
        self.all = streams  # of its log
        self.parent = parent
        self.tag = tag
        self.rank = rank
        self.children: dict[str, Stream] = {}
        self.lineage: tuple[Stream, ...] = (self, *parent.lineage) if parent else (self,)
        self.singly_until = 0  # lines before this number cannot be taken in bulk

    def nearest(self, values: Mapping["Stream", Value]) -> Value | None:
        """This stream's value, or else that of the closest stream around it that has one."""
        for stream in self.lineage:
            if stream in values:
                return values[stream]
        return None

    def tagged(self, kind: TagKind) -> int | None:
        """The number in its tag of this kind, or in that of a stream around it."""
        return next((stream.tag.rank for stream in self.lineage if stream.tag and stream.tag.kind == kind), None)

    def related(self, other: "Stream") -> bool:
        """Whether one process may have printed to both, since only some of its messages carry the inner tag."""
        return other in self.lineage or self in other.lineage


class Streams:
    def __init__(self, rank: int | None) -> None:
        self.root = Stream(self, None, None, rank)
        self.tagged = True  # False spares the search, for text known to hold no tag's marker
        self.count = 0

    def of(self, text: str) -> Stream:
        stream = self.root
        if not self.tagged and "|" not in text and text.lstrip(" ")[:1] not in _TAG_STARTS:  # most lines
            return stream
        for found in _find_tags(text, anywhere=self.tagged):
            stream = stream.children.get(found["name"]) or self._add_child(stream, found)
        return stream

    def _add_child(self, parent: Stream, found: re.Match[str]) -> Stream:
        if self.count >= _MAX_STREAMS:
            return parent
        self.count += 1
        tag = _tag(found)
        child = parent.children[found["name"]] = Stream(self, parent, tag, tag.rank if tag else parent.rank)
        return child


def tags_in(text: str) -> list[str]:
    """A line's tags as written, outermost first."""
    return [found["name"] for found in _find_tags(text, anywhere=True)]


def _find_tags(text: str, *, anywhere: bool) -> list[re.Match[str]]:
    """Unless `anywhere`, only the kinds that start a line. It runs for each visited line, hence the tests by `in`."""
    tags: list[re.Match[str]] = []
    has_container = "|" in text or "[pod/" in text
    if has_container and (container := _CONTAINER.match(text)):
        tags.append(container)
    if (has_container or text.lstrip(" ")[:1] in _TAG_STARTS) and (label := _LABEL.match(text)):
        tags.append(label)
    if anywhere and ("]" in text or " pid=" in text):
        for found in _DISTINCT_TAG.finditer(text, 0, _TAG_REACH):
            tags.append(found)
            if found["torch"] and not _INNER_TORCH_TAG.match(text, found.end()):
                break
    return tags


def is_another_process(text: str, own_tags: list[str]) -> bool:
    """A line that only lacks some tags is not, since a process does not put each tag on every message."""
    return any(tag != own for tag, own in zip(tags_in(text), own_tags, strict=False))


def holds_tag(text: str) -> bool:
    """Whether a tag stands anywhere in these lines, other than one that counts only at a line's start."""
    return holds_any(text, _TAG_SIGNS + PROCESS_MARKERS) and bool(_DISTINCT_TAG.search(text))


def holds_any(text: AnyStr, literals: tuple[AnyStr, ...]) -> bool:
    """Several times as fast as `in`, on many lines."""
    for literal in literals:  # noqa: SIM110 (any() takes twice as long)
        if _contains(text, literal):
            return True
    return False


def _tag(found: re.Match[str]) -> Tag | None:
    numbers = found.groupdict()
    if label := numbers.get("label") or numbers.get("role"):
        return Tag("label", int(label))
    return next((Tag(kind, int(numbers[kind])) for kind in RANK_TAGS if numbers.get(kind)), None)
