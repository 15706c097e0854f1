"""Delivery time, output and MU of proton beams, from a DICOM RT Ion Plan."""

from ioncheck.batch import check_plans
from ioncheck.check import BeamResult, CheckResult, PlanResult
from ioncheck.check.timelines import predict_timelines
from ioncheck.errors import IoncheckError
from ioncheck.output import FieldResult, MuResult, calculate_mu
from ioncheck.plan import read_plan
from ioncheck.status import Status
from ioncheck.version import __version__

__all__ = [
    "BeamResult",
    "CheckResult",
    "FieldResult",
    "IoncheckError",
    "MuResult",
    "PlanResult",
    "Status",
    "__version__",
    "calculate_mu",
    "check_plans",
    "predict_timelines",
    "read_plan",
]
