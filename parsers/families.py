"""Every family of console messages. Where a line has the markers of several, the earlier sees it first."""

from .autotune.helion import Helion
from .autotune.resources import Resources
from .autotune.tables import Tables
from .autotune.tunings import Tunings
from .compiles.counters import Counters
from .compiles.dynamo import Dynamo
from .compiles.trace import PastedTrace
from .errors.crashes import Crashes
from .errors.cuda_start import CudaStart
from .errors.elapsed import Elapsed
from .errors.ending_reader import EndingReader
from .errors.excused import ExcusedErrors
from .errors.fate import Fates
from .errors.hydra import Hydra
from .errors.ooms import Ooms
from .errors.slurm import Slurm
from .errors.torchrun import Torchrun
from .errors.traceback_block import TracebackReader
from .errors.tracebacks import Tracebacks
from .memory_readings import MemoryReadings
from .settings import Settings
from .suites.faults import SuiteFaults
from .suites.harness import Harness
from .suites.marks import ResultMarks
from .suites.pytest_reports import PytestReports
from .suites.pytests import Pytests
from .suites.sessions import Suites
from .suites.sugar import Sugar
from .suites.unittests import Unittests

CONSOLE_FAMILIES = (
    # Test runners come first: other output is glued to theirs, and a test's name may hold any marker.
    Suites,
    Sugar,
    Pytests,
    SuiteFaults,
    PytestReports,
    Unittests,
    ResultMarks,
    Harness,
    Tables,
    Tunings,
    Helion,
    Dynamo,
    # These say which incident a line belongs to before the last ones read its figures.
    ExcusedErrors,
    Tracebacks,
    Crashes,
    EndingReader,
    Torchrun,
    Slurm,
    Hydra,
    Elapsed,
    CudaStart,
    Resources,
    Ooms,
    MemoryReadings,
    Settings,
    PastedTrace,
    Counters,
    # These have no markers: the others call them.
    TracebackReader,
    Fates,
)
