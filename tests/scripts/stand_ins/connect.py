"""A stand-in for RayStation's module. The open beam set exports as the file in PLAN_FILE.

It runs on Python 3.6. Tests that need more put their own objects into `current`.
"""

import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace


class BeamSet:
    Modality, Review = "Protons", None

    def __init__(self, label, path, technique="PencilBeamScanning"):
        self.DicomPlanLabel, self._path = label, path
        self.Beams = [SimpleNamespace(DeliveryTechnique=technique)]
        self.ModificationInfo = SimpleNamespace(DicomUID="1.2.3")
        self._doses = None

    def BeamSetIdentifier(self):
        return "Plan:" + self.DicomPlanLabel


class Patient:
    def __init__(self):
        self.ModificationInfo, self._saves = object(), 0

    def Save(self):
        self.ModificationInfo, self._saves = object(), self._saves + 1


class Case:
    def __init__(self, *beam_sets):
        self._beam_sets = {beam_set.BeamSetIdentifier(): beam_set for beam_set in beam_sets}
        self._warnings, self._blocked, self._exports = [], False, []

    def ScriptableDicomExport(
        self,
        ExportFolderPath,
        BeamSets,
        IgnorePreConditionWarnings,
        PhysicalBeamDosesForBeamSets=(),
    ):
        mode = Path(ExportFolderPath).stat().st_mode & 0o777
        self._exports.append((IgnorePreConditionWarnings, mode))
        (beam_set,) = (self._beam_sets[name] for name in BeamSets)
        if self._blocked or current["Patient"].ModificationInfo is None:
            raise SystemError("The machine is not commissioned.")
        if PhysicalBeamDosesForBeamSets and beam_set._doses is None:
            raise SystemError("No dose is computed.")
        if self._warnings and not IgnorePreConditionWarnings:
            raise SystemError(json.dumps({"Comment": "", "Warnings": self._warnings}) + "\n at X()")
        for path in [beam_set._path, *(beam_set._doses if PhysicalBeamDosesForBeamSets else ())]:
            shutil.copy(str(path), ExportFolderPath)
        return json.dumps({"Comment": "", "Warnings": [], "Notifications": []})


_open = BeamSet("Open", os.environ.get("PLAN_FILE"))
current = {
    "Patient": Patient(),
    "Case": Case(_open),
    "Plan": SimpleNamespace(Comments=""),
    "BeamSet": _open,
}


def get_current(name):
    return current[name]


def is_gui_disabled():
    return False


def await_user_input(message):
    """The planner resumes at once."""
