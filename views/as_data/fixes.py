"""The fixes, best first."""

from ...analysis.fixes.fix import Fix
from ...model.run import Run
from ..fixes import ranked_fixes
from ..sheet.cells import ViewOptions
from .events import Json


def fixes_data(run: Run, options: ViewOptions) -> Json:
    return {"fixes": [_fix(fix) for fix in ranked_fixes(run, options)]}


def _fix(fix: Fix) -> Json:
    frame = fix.user_frame
    return {
        "kind": fix.kind,
        "what": fix.what,
        "fix": fix.fix,
        "path": frame.path if frame else None,
        "code_line": frame.line if frame else None,
        "rank": fix.rank,
        "share": fix.share,
        "seconds": fix.seconds,
    }
