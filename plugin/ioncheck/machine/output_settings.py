"""The `[output]` table of machine.toml."""

from ioncheck.machine.section import Section


class OutputSettings(Section, frozen=True, kw_only=True):
    pass
