"""Output and MU of scattered beams."""

from ioncheck.output.calculate import FieldResult, MuResult, calculate_mu
from ioncheck.output.card import OutputCard

__all__ = ["FieldResult", "MuResult", "OutputCard", "calculate_mu"]
