"""Environment variables that a log shows to be set, of those that advice may name."""

import re

from .engine.context import Family, at, spellings
from .engine.line import Line

_SWITCHES = (
    "CUDA_LAUNCH_BLOCKING",
    "TORCHINDUCTOR_COMPILE_THREADS",
    "PYTHONFAULTHANDLER",
    "AMD_SERIALIZE_KERNEL",
    "TORCH_BISECT_BACKEND",
    "TORCHINDUCTOR_EMULATE_PRECISION_CASTS",
)
# As a shell, `env`, a CI step or a printed dict has it.
_SETTING = re.compile(
    rf"\b(PYTORCH_(?:CUDA_|HIP_)?ALLOC_CONF|{'|'.join(_SWITCHES)})['\"]?(?:=|: | = )['\"]?([\w:,.]{{1,200}})"
)
_SUGGESTION = re.compile(r"(?i)\b(?:try|consider|please|passing|set|use|recommend\w*|rerun|unset)\b|#")
_ASSIGNS = ("=", ": ", " = ", "': ", '": ')


class Settings(Family):
    @at(*spellings(["ALLOC_CONF", *_SWITCHES], _ASSIGNS))
    def setting(self, line: Line) -> None:
        text = line.text[:4000]
        for found in _SETTING.finditer(text):
            if line.incident is None and not _SUGGESTION.search(text[max(0, found.start() - 100) : found.start()]):
                self.run.keep(self.run.settings, (found[1], found[2]), "settings")
