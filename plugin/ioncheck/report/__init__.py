"""Results as people and other systems read them. Each module imports its own libraries."""
