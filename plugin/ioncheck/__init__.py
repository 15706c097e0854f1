"""Delivery time, output and MU of proton beams, from a DICOM RT Ion Plan. See docs/api.md."""

import importlib
from typing import TYPE_CHECKING

from ioncheck.version import __version__

_NAMES_IN = {
    "batch": ("check_plans",),
    "check": ("BeamResult", "CheckResult", "PlanResult"),
    "check.timelines": ("predict_timelines",),
    "comparing": ("compare_plans",),
    "dose": ("Motion", "Phantom", "dose_rates", "simulate_interplay", "split_phases", "sum_phases"),
    "errors": ("IoncheckError",),
    "launchers": ("write_scripts",),
    "network": ("Archive", "Receiver", "Tls", "send_reports"),
    "output": ("FieldResult", "MuResult", "calculate_mu"),
    "plan": ("read_plan",),
    "report.dose.files": ("write_dose_reports",),
    "status": ("Status",),
}

if TYPE_CHECKING:
    from ioncheck.batch import check_plans
    from ioncheck.check import BeamResult, CheckResult, PlanResult
    from ioncheck.check.timelines import predict_timelines
    from ioncheck.comparing import compare_plans
    from ioncheck.dose import (
        Motion,
        Phantom,
        dose_rates,
        simulate_interplay,
        split_phases,
        sum_phases,
    )
    from ioncheck.errors import IoncheckError
    from ioncheck.launchers import write_scripts
    from ioncheck.network import Archive, Receiver, Tls, send_reports
    from ioncheck.output import FieldResult, MuResult, calculate_mu
    from ioncheck.plan import read_plan
    from ioncheck.report.dose.files import write_dose_reports
    from ioncheck.status import Status
else:

    def __getattr__(name: str) -> object:
        """Names are loaded on first use, so that nobody waits for what they do not call."""
        for module, names in _NAMES_IN.items():
            if name in names:
                return getattr(importlib.import_module(f"ioncheck.{module}"), name)
        raise AttributeError(f"module 'ioncheck' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Archive",
    "BeamResult",
    "CheckResult",
    "FieldResult",
    "IoncheckError",
    "Motion",
    "MuResult",
    "Phantom",
    "PlanResult",
    "Receiver",
    "Status",
    "Tls",
    "__version__",
    "calculate_mu",
    "check_plans",
    "compare_plans",
    "dose_rates",
    "predict_timelines",
    "read_plan",
    "send_reports",
    "simulate_interplay",
    "split_phases",
    "sum_phases",
    "write_dose_reports",
    "write_scripts",
]
