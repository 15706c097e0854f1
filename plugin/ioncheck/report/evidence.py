"""The patient and study that a DICOM report is filed under."""

from pydicom import Dataset
from pydicom.uid import UID

from ioncheck.errors import IoncheckError
from ioncheck.plan import Plan
from ioncheck.plan.dataset import reading

_IDENTIFIERS = ("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID")
# DICOM wants these present, if only empty, and plans often leave them out.
_DESCRIPTIONS = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime"),
    *("StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
_OPTIONAL = ("IssuerOfPatientID", "StudyDescription")


def evidence_of(plan: Plan) -> Dataset:
    """A small dataset that identifies the plan, with its text decoded."""
    evidence = Dataset()
    with reading(plan.path):
        for keyword in (*_IDENTIFIERS, *_DESCRIPTIONS, *_OPTIONAL):
            value = str(plan.dataset.get(keyword) or "")
            if keyword in _IDENTIFIERS and not (value and UID(value).is_valid):
                raise IoncheckError(
                    f"{plan.path}: {keyword} is missing or invalid, so no DICOM report can be "
                    "filed with the plan."
                )
            if value or keyword not in _OPTIONAL:
                setattr(evidence, keyword, value)
    return evidence
