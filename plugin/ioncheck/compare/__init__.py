"""Plans and what-if variants, ranked by delivery time."""

from ioncheck.compare.result import ComparedPlan, Comparison

__all__ = ["ComparedPlan", "Comparison"]
