"""The patient and study that a DICOM report is filed under."""

import contextlib

from pydicom import Dataset
from pydicom.valuerep import DA, TM

from ioncheck.errors import IoncheckError
from ioncheck.plan import Plan
from ioncheck.plan.dataset import reading
from ioncheck.plan.elements import text

_IDENTIFIERS = ("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID")
# DICOM wants these present, if only empty, and plans often leave them out.
_NAMES = ("PatientName", "PatientID", "StudyID", "AccessionNumber", "ReferringPhysicianName")
_MOMENTS = {"PatientBirthDate": DA, "StudyDate": DA, "StudyTime": TM}
_OPTIONAL = ("IssuerOfPatientID", "StudyDescription")


def evidence_of(plan: Plan) -> Dataset:
    """A small dataset that identifies the plan, with its text decoded."""
    source, evidence = plan.dataset, Dataset()
    with reading(plan.path):
        for keyword in (*_IDENTIFIERS, *_NAMES, *_OPTIONAL):
            value = text(source, keyword)
            if keyword in _IDENTIFIERS and not value:
                raise IoncheckError(
                    f"{plan.path}: {keyword} is missing, so no DICOM report can be filed with it."
                )
            if value or keyword not in _OPTIONAL:
                setattr(evidence, keyword, value)
        # Anonymisers leave such values as "N/A" behind, which would make the report invalid.
        sex = text(source, "PatientSex")
        evidence.PatientSex = sex if sex in ("M", "F", "O") else ""
        for keyword, kind in _MOMENTS.items():
            setattr(evidence, keyword, "")
            with contextlib.suppress(ValueError):
                setattr(evidence, keyword, str(kind(text(source, keyword)) or ""))
    return evidence
