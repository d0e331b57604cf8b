"""Every family of console messages. Where a line has the markers of several, the earlier sees it first."""

from .crashes import Crashes
from .dropped import Dropped
from .dynamo import Dynamo
from .harness import Harness
from .launchers import Launchers
from .marks import Marks
from .ooms import Ooms
from .pytest_reports import PytestReports
from .pytests import Pytests
from .readings import Readings
from .resources import Resources
from .suites import Suites
from .tables import Tables
from .trace import PastedTrace
from .tracebacks import Tracebacks
from .tunings import Tunings
from .unittests import Unittests

CONSOLE_FAMILIES = (
    # Test runners come first: other output is glued to theirs, and a test's name may hold any marker.
    Suites,
    Pytests,
    PytestReports,
    Unittests,
    Marks,
    Harness,
    Tables,
    Tunings,
    Dynamo,
    # These say which incident a line belongs to before the last ones read its figures.
    Dropped,
    Tracebacks,
    Crashes,
    Launchers,
    Resources,
    Ooms,
    Readings,
    PastedTrace,
)
