"""DICOM RT Ion Plans, read into frozen values."""

from ioncheck.plan.model import Beam, FractionGroup, Kind, Layer, Plan, Spots
from ioncheck.plan.reader import read_plan

__all__ = ["Beam", "FractionGroup", "Kind", "Layer", "Plan", "Spots", "read_plan"]
