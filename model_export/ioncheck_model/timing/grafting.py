"""One forest from one forest for each cause of a wait.

Waits of different causes differ a hundredfold. Left to itself a tree may tell them apart by some
feature that merely happened to in the logs, and then give a new plate change the 2 ms of a scan.
So every tree first asks for the cause, and only then goes on as it was fitted.
"""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ioncheck.timing import Cause
from ioncheck.timing.features import APERTURE_CATEGORIES_MM, ENERGY_CHANGE_MEV

# The feature and the threshold above which a step has this cause, or a later one.
TESTS = {
    Cause.SCANNING: ("spot_change_mm", 0.0),
    Cause.APERTURE: ("aperture_change_mm", APERTURE_CATEGORIES_MM[0]),
    Cause.PLATES: ("log_energy_change", math.log1p(ENERGY_CHANGE_MEV)),
    Cause.LOW_CHARGE_PAUSE: ("is_tx_pulse", 0.5),
}


def graft(forests: dict[Cause, Any], names: Sequence[str]) -> Any:
    """Join scikit-learn forests of equally many trees, tree by tree."""
    first, *later = sorted(forests)
    joined = copy.deepcopy(forests[first])
    for cause in later:
        name, threshold = TESTS[cause]
        for stock, scion in zip(joined.estimators_, forests[cause].estimators_, strict=True):
            stock.tree_ = _branch(stock.tree_, scion.tree_, names.index(name), threshold)
    return joined


def _branch(below: Any, above: Any, feature: int, threshold: float) -> Any:
    """A new root over two trees. scikit-learn has no call for this but those that pickle uses."""
    (tree_class, arguments, left), right = below.__reduce__(), above.__getstate__()
    sizes = [1, left["node_count"], right["node_count"]]
    nodes = np.concatenate(
        [left["nodes"][:1], left["nodes"], right["nodes"]], dtype=left["nodes"].dtype
    )
    values = np.concatenate([left["values"][:1], left["values"], right["values"]])
    roots = np.cumsum(sizes)[:2]
    for child in ("left_child", "right_child"):
        nodes[child] += np.repeat([0, *roots], sizes) * (nodes[child] >= 0)
    weights = nodes["weighted_n_node_samples"][roots]
    root = nodes[0]
    root["left_child"], root["right_child"] = roots
    root["feature"], root["threshold"] = feature, threshold
    root["n_node_samples"] = nodes["n_node_samples"][roots].sum()
    root["weighted_n_node_samples"] = weights.sum()
    values[0] = np.average(values[roots], axis=0, weights=weights)
    depth = max(left["max_depth"], right["max_depth"]) + 1
    tree = tree_class(*arguments)
    tree.__setstate__(
        {"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values}
    )
    return tree
