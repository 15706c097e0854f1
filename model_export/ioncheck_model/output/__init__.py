"""Commissioning of output models."""

from ioncheck_model.output.commission import CommissionedOutput, commission_output
from ioncheck_model.output.suggest import Suggestions, suggest_measurements

__all__ = ["CommissionedOutput", "Suggestions", "commission_output", "suggest_measurements"]
