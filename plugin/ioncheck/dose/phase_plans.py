"""An RT Ion Plan that holds a part of each spot of another."""

import copy
from collections.abc import Sequence

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.uid import RTIonPlanStorage
from pydicom.valuerep import DSfloat

from ioncheck.arrays import Floats
from ioncheck.dose.derived import NOT_FOR_TREATMENT, reference
from ioncheck.plan import Beam, Plan, private
from ioncheck.plan.elements import items
from ioncheck.timing.sequencer import beam_spots

# What is true only of the whole plan, or of the whole beam.
_OF_THE_PLAN = (
    *("ReviewDate", "ReviewTime", "ReviewerName", "DoseReferenceSequence"),
    *("PrescriptionDescription", "ReferencedDoseSequence", "IonBeamSequence"),
)
_OF_THE_BEAM = ("ReferencedDoseSequence", "ReferencedDoseReferenceSequence")
_OF_THE_POINT = (
    *("ReferencedDoseReferenceSequence", "ScanSpotPositionMap", "ScanSpotMetersetWeights"),
    *("ScanSpotTimeOffset", "ScanSpotPrescribedIndices"),
)


def phase_plan(plan: Plan, parts: Sequence[tuple[Beam, Floats]], label: str, about: str) -> Dataset:
    """One fraction of the beams, with these metersets for their spots. Empty beams are left out."""
    dataset = _copy(plan.dataset, *_OF_THE_PLAN)
    dataset.IonBeamSequence = [
        _beam(beam, metersets) for beam, metersets in parts if metersets.any()
    ]
    group = Dataset()
    group.FractionGroupNumber = group.NumberOfFractionsPlanned = 1
    group.NumberOfBeams, group.NumberOfBrachyApplicationSetups = len(dataset.IonBeamSequence), 0
    group.ReferencedBeamSequence = []
    for item in dataset.IonBeamSequence:
        group.ReferencedBeamSequence.append(listed := Dataset())
        listed.ReferencedBeamNumber = item.BeamNumber
        listed.BeamMeterset = item.FinalCumulativeMetersetWeight
    dataset.FractionGroupSequence = [group]

    source = reference(RTIonPlanStorage, plan.uid)
    source.RTPlanRelationship = "PREDECESSOR"
    dataset.ReferencedRTPlanSequence = [source]
    dataset.RTPlanLabel = f"NOT FOR TX {label}"
    dataset.RTPlanName = f"{NOT_FOR_TREATMENT} {label}"
    dataset.RTPlanDescription = f"{NOT_FOR_TREATMENT}. {about}"
    dataset.PlanIntent, dataset.ApprovalStatus = "RESEARCH", "UNAPPROVED"
    return dataset


def _copy(item: Dataset, *without: str) -> Dataset:
    """Without the converter's own sequence of pulses, which a machine would prefer to the spots."""
    converter = (private.CONVERTER_OUTPUT.tag_in(item), private.CONVERTER_VERSION.tag_in(item))
    left_out = {*map(Tag, without), *converter}
    copied = Dataset()
    for tag in (tag for tag in list(item.keys()) if tag not in left_out):
        element = item[tag]
        if element.VR == "SQ":
            copied.add_new(tag, "SQ", [_copy(inner) for inner in element.value])
        else:
            copied.add(copy.copy(element))
    return copied


def _beam(beam: Beam, metersets: Floats) -> Dataset:
    source, spots = beam.item or Dataset(), beam_spots(beam)
    originals = [_copy(point, *_OF_THE_POINT) for point in items(source, "IonControlPointSequence")]
    restated = {tag for point in originals[1:] for tag in list(point.keys())}
    edges = np.searchsorted(spots.layer, np.arange(len(beam.layers) + 1))
    layer_at = {layer.control_point: index for index, layer in enumerate(beam.layers)}

    points: list[Dataset] = []
    carried, cumulative = Dataset(), 0.0
    for place, original in enumerate(originals):
        # A control point that is left out may state what later ones inherit.
        carried.update(original)
        if (index := layer_at.get(place)) is None:
            continue
        kept = edges[index] + np.flatnonzero(metersets[edges[index] : edges[index + 1]])
        position_mm = np.column_stack([spots.x_mm[kept], spots.y_mm[kept]]).ravel().tolist()
        given = metersets[kept].astype(np.float32)
        for weights in (given, np.zeros_like(given)) if kept.size else ():
            point = Dataset()
            point.update({e.tag: copy.copy(e) for e in carried if e.tag in restated or not points})
            point.ControlPointIndex = len(points)
            point.CumulativeMetersetWeight = DSfloat(cumulative, auto_format=True)
            point.NumberOfScanSpotPositions, point.NumberOfPaintings = kept.size, 1
            point.ScanSpotPositionMap, point.ScanSpotMetersetWeights = position_mm, weights.tolist()
            points.append(point)
            cumulative += float(weights.sum(dtype=float))

    item = _copy(source, "IonControlPointSequence", *_OF_THE_BEAM)
    item.IonControlPointSequence, item.NumberOfControlPoints = points, len(points)
    item.FinalCumulativeMetersetWeight = points[-1].CumulativeMetersetWeight
    return item
