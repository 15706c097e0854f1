"""A plan's result as a DICOM Comprehensive SR in the plan's own study. See docs/dicom.md."""

import io
import warnings
from collections.abc import Iterable, Iterator

from highdicom import sr
from highdicom.sr import CodedConcept, ContentItem
from pydicom import Dataset
from pydicom.uid import RTIonPlanStorage, generate_uid

from ioncheck.check import BeamResult, PlanResult
from ioncheck.machine import Provenance
from ioncheck.plan import Plan
from ioncheck.report.check.evidence import evidence_of
from ioncheck.report.text import label, printable
from ioncheck.status import DISCLAIMER
from ioncheck.version import __version__

SCHEME = "99IONCHECK"
CONTAINS = sr.RelationshipTypeValues.CONTAINS

_UNITS = {
    "1": "no units",
    "s": "second",
    "%": "percent",
    "cm": "centimeter",
    "Gy": "gray",
    "{MU}": "monitor units",
    "{particles}": "particles",
    "cGy/{MU}": "centigray per monitor unit",
}
# A beam's numbers: the JSON key, our code, its meaning and its unit.
_NUMBERS = (
    ("layers", "LAYERS", "Energy layers", "1"),
    ("spots", "SPOTS", "Spots", "1"),
    ("pulses", "PULSES", "Pulses", "1"),
    ("time_s", "TIME", "Predicted delivery time", "s"),
    ("option", "OPTION", "Scattering option", "1"),
    ("range_cm", "RANGE", "Range", "cm"),
    ("modulation_cm", "MODULATION", "Modulation", "cm"),
    ("output_cgy_per_mu", "OUTPUT", "Predicted output", "cGy/{MU}"),
    ("cross_check_cgy_per_mu", "OUTPUT_CHECK", "Cross-check output", "cGy/{MU}"),
    ("dose_gy", "DOSE", "Verification dose", "Gy"),
    ("mu", "MU", "Calculated monitor units", "{MU}"),
    ("mu_difference_percent", "MU_DIFFERENCE", "Planned against calculated MU", "%"),
)
_INTERVALS = (
    ("time_interval_s", "TIME", "Delivery time", "s"),
    ("output_interval_cgy_per_mu", "OUTPUT", "Output", "cGy/{MU}"),
)
_METERSET_UNITS = {"MU": "{MU}", "NP": "{particles}"}


def structured_report(plan: Plan, result: PlanResult) -> bytes:
    root = _container(_ours("REPORT", "Ion plan check"), _plan_items(plan, result), None)
    # The warnings of pydicom and highdicom quote values such as the patient's name.
    with warnings.catch_warnings(action="ignore"):
        document = sr.ComprehensiveSR(
            evidence=[evidence_of(plan)],
            content=root,
            series_instance_uid=generate_uid(),
            series_number=9001,
            sop_instance_uid=generate_uid(),
            instance_number=1,
            manufacturer="ioncheck",
            software_versions=__version__,
            series_description="ioncheck result",
            is_complete=True,
            specific_character_set="ISO_IR 192",
        )
        scheme = Dataset()
        scheme.CodingSchemeDesignator = SCHEME
        scheme.CodingSchemeName = "ioncheck private codes"
        document.CodingSchemeIdentificationSequence = [scheme]
        buffer = io.BytesIO()
        document.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def _plan_items(plan: Plan, result: PlanResult) -> Iterator[ContentItem]:
    yield _text(_dcm("111001", "Algorithm Name"), "ioncheck")
    yield _text(_dcm("111003", "Algorithm Version"), __version__)
    yield _text(_dcm("121106", "Comment"), DISCLAIMER)
    yield sr.CompositeContentItem(
        _dcm("121112", "Source of Measurement"), RTIonPlanStorage, plan.uid, CONTAINS
    )
    yield _text(_dcm("121384", "RT Plan Label"), plan.label)
    yield _text(_ours("PLAN_SHA256", "Plan content hash"), plan.sha256)
    yield _text(_ours("PLAN_SOURCE", "Plan read from"), result.source)
    yield _status(result.status)
    for total in result.totals:
        if total.time_s is not None:
            yield _container(
                _ours("FRACTION_GROUP", "Fraction group"),
                [
                    _number(_ours("GROUP_NUMBER", "Fraction group number"), total.fraction_group),
                    _number(_ours("TIME_TOTAL", "Delivery time a fraction"), total.time_s, "s"),
                ],
            )
    for beam in result.beams:
        yield _container(_ours("BEAM", "Beam"), _beam_items(beam))


def _beam_items(beam: BeamResult) -> Iterator[ContentItem]:
    yield _number(_ours("BEAM_NUMBER", "Beam number"), beam.number)
    yield _text(_ours("BEAM_NAME", "Beam name"), beam.name)
    yield _text(_dcm("130361", "Radiotherapy Treatment Device"), beam.machine)
    yield _status(beam.status)
    yield _text(_ours("COVERS", "What the status covers"), beam.covers)
    for reason in beam.reasons:
        yield _text(_ours("REASON", "Reason"), reason)
    if beam.meterset is not None and beam.meterset_unit in _METERSET_UNITS:
        yield _number(
            _dcm("130797", "Meterset"), beam.meterset, _METERSET_UNITS[beam.meterset_unit]
        )
    for key, code, meaning, unit in _NUMBERS:
        if (value := getattr(beam, key)) is not None:
            yield _number(_ours(code, meaning), value, unit)
    for key, code, meaning, unit in _INTERVALS:
        for end, value in zip(("low", "high"), getattr(beam, key) or (), strict=False):
            name = _ours(f"{code}_{end.upper()}", f"{meaning}, {end} end of 95% interval")
            yield _number(name, value, unit)
    for cause, time_s in (beam.time_breakdown_s or {}).items():
        yield _number(
            _ours(f"TIME_{cause.split('_')[-1].upper()}", f"Time for {label(cause)}"), time_s, "s"
        )
    if beam.dose_source:
        yield _text(_ours("DOSE_SOURCE", "Source of the verification dose"), beam.dose_source)
    if beam.tolerances:
        yield _text(_ours("TOLERANCES", "Tolerances"), _listed(beam.tolerances.items()))
    if beam.assumptions:
        yield _text(_dcm("111002", "Algorithm Parameters"), _listed(beam.assumptions.items()))
    if beam.provenance:
        yield _container(_ours("PROVENANCE", "Provenance"), _provenance_items(beam.provenance))


def _provenance_items(provenance: Provenance) -> Iterator[ContentItem]:
    for code, meaning, value in (
        ("MACHINE", "Machine modelled", provenance.machine),
        ("VALIDATED_ON", "Validated on", provenance.validated_on),
        ("RELEASE", "Release", provenance.release),
        ("MODEL_SHA256", "Model hashes", _listed(provenance.model_sha256.items())),
        ("CARD_SHA256", "Model card hash", provenance.card_sha256),
        ("SETTINGS_SHA256", "machine.toml hash", provenance.settings_sha256),
    ):
        yield _text(_ours(code, meaning), value)


def _listed(pairs: Iterable[tuple[str, object]]) -> str:
    return "; ".join(f"{key} = {value}" for key, value in pairs)


def _ours(code: str, meaning: str) -> CodedConcept:
    return CodedConcept(code, SCHEME, meaning)


def _dcm(code: str, meaning: str) -> CodedConcept:
    return CodedConcept(code, "DCM", meaning)


def _status(status: str) -> ContentItem:
    value = _ours(status.upper(), label(status))
    return sr.CodeContentItem(_ours("STATUS", "Status"), value, CONTAINS)


def _text(name: CodedConcept, value: str) -> ContentItem:
    return sr.TextContentItem(name, printable(value).strip() or "(not given)", CONTAINS)


def _number(name: CodedConcept, value: float, unit: str = "1") -> ContentItem:
    coded_unit = CodedConcept(unit, "UCUM", _UNITS[unit])
    return sr.NumContentItem(name, value, coded_unit, relationship_type=CONTAINS)


def _container(
    name: CodedConcept,
    children: Iterable[ContentItem],
    relationship: sr.RelationshipTypeValues | None = CONTAINS,
) -> ContentItem:
    container = sr.ContainerContentItem(name, False, relationship_type=relationship)
    container.ContentSequence = sr.ContentSequence(list(children))
    return container
