"""Output and MU of double-scattered fields."""
