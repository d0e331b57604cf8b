"""The prefixes that name a rank or a process. Every reader of them builds its patterns from this table."""

from typing import Literal, NamedTuple

TagKind = Literal["torch", "shard", "torchrun", "mpirun", "label"]

NUMBER = r"\d{1,6}"
# As GitHub, Docker and Jenkins put it before every line.
CLOCK = r"(?:\d{4}-\d\d-\d\dT[\d:.]+Z |\[(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:[\d.,]{2,12}Z?\] )?"


class RankTag(NamedTuple):
    """A prefix that holds a rank, as the patterns on either side of the number."""

    markers: tuple[str, ...]  # literals: text that holds none of them has no such tag
    before: str
    after: str

    @property
    def pattern(self) -> str:
        return self.before + NUMBER + self.after


# These are recognised anywhere near a line's start. Where a line has several, the earlier here is the truer rank.
RANK_TAGS: dict[TagKind, RankTag] = {
    # [rank3]:
    "torch": RankTag(("[rank",), r"\[rank", r"\]:"),
    # SGLang's [... TP3] and vLLM's (VllmWorker rank=3 pid=7)
    "shard": RankTag(
        (*(f"TP{digit}" for digit in range(10)), " rank="),
        r"(?:TP(?<=[ _\[]TP)| rank=)",
        r"(?=(?:[ _][A-Z]+\d+)*\]|\w*,? pid=)",
    ),
    # torchrun --tee: [default3]:
    "torchrun": RankTag(("[default",), r"\[default", r"\]:"),
    # Open MPI: [1,3]<stderr>:
    "mpirun": RankTag(("]<std",), r",(?:mpirank:)?", r"(?:,[\w-]+)?\]<std"),
}
TORCH_TAG = RANK_TAGS["torch"]
WORKER_TAG = RANK_TAGS["torchrun"]

_LABEL_STARTS = ("\n", "Z ", "] ", ") ", "| ")

# srun's `3: ` and MPICH's `[3] `. They look like ordinary text, so they count only after BEFORE_LABEL.
# The markers are task 0's label, padded to each width.
LABEL = RankTag(
    (
        *(f"{start}{0:{pad}>{width}}: " for start in _LABEL_STARTS for pad in " 0" for width in (1, 2, 3, 4)),
        "\n[0] ",
    ),
    r"(?: {0,5}(?=\d+:)|\[(?=\d+\] ))",
    r"[:\]]",
)
# torchrun --tee under a role other than "default": [trainer3]:
ROLE_LABEL = RankTag((), r"\[(?!rank\d|default\d)[a-z_]+", r"\]:")

# These name a process, but no rank. The end of Ray's and vLLM's (Name pid=42, ip=10.0.0.2):
PROCESS_MARKERS = (" pid=",)
PROCESS_TAG = r" pid=\d+(?:, ip=[\w.:]+)?\)"
# The whole tag of a Ray worker on the driver's own node, which has no ip.
LOCAL_RAY_WORKER = r"\([^()\n]{0,200}pid=\d+\) "
# kubectl's [pod/name] and compose's `name-1 |`, at a line's start.
CONTAINER_LABEL = r"\[pod/[^\]\n]+\]|[a-zA-Z][\w.-]{0,80}[-_]\d+ +\|"
# What a collector of logs may put before a label.
BEFORE_LABEL = rf"{CLOCK}(?:(?:{CONTAINER_LABEL}|\([^()\n]{{0,200}}{PROCESS_TAG}) {CLOCK})?"

# One whole tag of those that cannot be mistaken for text.
WHOLE_TAG = "|".join((TORCH_TAG.pattern, WORKER_TAG.pattern, rf"\([^()]{{0,80}}{PROCESS_TAG}"))
# The clocks, labels and tags above, as they stand at a line's start. It may be empty.
KNOWN_PREFIX = rf"{BEFORE_LABEL}(?:\d{{1,5}}: )?(?:(?:{WHOLE_TAG}) ?)*"
