"""TreeSHAP on a saved forest: which features its predictions rest on."""

import base64
from typing import Any, Self

import numpy as np
import onnx
from msgspec import Struct

from ioncheck.arrays import Floats, Floats32, Ints
from ioncheck.timing import TimingCard
from ioncheck.timing.timeline import band_of
from ioncheck_model.timing.export import SAMPLE_KEY, tree_attributes
from ioncheck_model.timing.rows import BANDS

MAX_NODES = 150_000

# The paper's seven groups. A feature joins the first group with a word in its name.
GROUPS = {
    "boolean": ("is_",),
    "interaction": ("aperture_x_", "energy_x_"),
    "movement": ("movement",),
    "aperture": ("aperture", "leaf", "carriage"),
    "energy": ("energy", "plates"),
    "charge": ("charge",),
    "spot": ("spot",),
}


def group_of(name: str) -> str:
    return next(group for group, words in GROUPS.items() if any(word in name for word in words))


class Attribution(Struct, frozen=True, kw_only=True, eq=False):
    """`base` plus a step's row of `shap` is the forest's output for that step."""

    names: tuple[str, ...]
    log_target: bool
    features: Floats32  # (steps, features)
    weight: Floats  # how many pulses each step stands for
    shap: Floats  # (steps, features)
    base: float
    trees: str  # how many of the forest's were explained

    @classmethod
    def of(
        cls, forest: bytes, card: TimingCard, steps: tuple[Floats32, Floats] | None = None
    ) -> Self:
        """For these weighted steps, or for the sample of training steps that the model carries."""
        import shap

        model = onnx.load_model_from_string(forest)
        features, weight = steps or _carried_sample(model, len(card.features))
        trees = _trees(model)
        # The paper's recipe grows millions of nodes. Its trees are alike, so some stand for all.
        nodes = np.cumsum([tree["features"].size for tree in trees])
        used = max(1, int(np.searchsorted(nodes, MAX_NODES)))
        explainer = shap.TreeExplainer({"trees": trees[:used]})
        scale = len(trees) / used
        return cls(
            names=card.features,
            log_target=card.log_target,
            features=features,
            weight=weight,
            shap=explainer.shap_values(features) * scale,
            base=float(np.squeeze(explainer.expected_value)) * scale,
            trees=f"{used} of {len(trees)}",
        )

    @property
    def unit(self) -> str:
        return "log(1 + ms)" if self.log_target else "ms"

    @property
    def band(self) -> Ints:
        output = self.base + self.shap.sum(axis=1)
        return band_of(np.expm1(output) if self.log_target else output)

    @property
    def group_shap(self) -> Floats:
        """Shape (steps, groups)."""
        member = np.array([[group_of(name) == group for group in GROUPS] for name in self.names])
        return np.asarray(self.shap @ member)

    def by_feature(self) -> dict[str, float]:
        """Mean absolute value over pulses, largest first."""
        return _ranked(self.names, np.average(np.abs(self.shap), axis=0, weights=self.weight))

    def by_group(self) -> dict[str, float]:
        means = np.average(np.abs(self.group_shap), axis=0, weights=self.weight)
        return _ranked(tuple(GROUPS), means)

    def by_band(self, largest: bool = False) -> dict[str, dict[str, float]]:
        """Each group's mean, or largest, absolute value among the steps predicted in each band."""
        size, band = np.abs(self.group_shap), self.band
        return {
            name: _ranked(
                tuple(GROUPS),
                size[rows].max(axis=0) if largest else np.average(size[rows], 0, self.weight[rows]),
            )
            for i, name in enumerate(BANDS)
            if (rows := band == i).any()
        }


def _ranked(names: tuple[str, ...], values: Floats) -> dict[str, float]:
    return {names[i]: float(values[i]) for i in np.argsort(-values, kind="stable")}


def _carried_sample(model: onnx.ModelProto, features: int) -> tuple[Floats32, Floats]:
    (encoded,) = (entry.value for entry in model.metadata_props if entry.key == SAMPLE_KEY)
    table = np.frombuffer(base64.b64decode(encoded), "<f4").reshape(-1, features + 1)
    return table[:, :-1].copy(), table[:, -1].astype(float)


def _trees(model: onnx.ModelProto) -> list[dict[str, Any]]:
    """The trees as shap takes them. It cannot read ONNX, where inner nodes have no values."""
    attributes = tree_attributes(model)

    def column(name: str) -> Any:
        return np.array(attributes[name].ints or attributes[name].floats)

    tree = column("nodes_treeids")
    first = np.searchsorted(tree, np.arange(tree[-1] + 1))
    leaf = first[column("target_treeids")] + column("target_nodeids")
    left, right = column("nodes_truenodeids"), column("nodes_falsenodeids")
    left[leaf] = right[leaf] = -1
    cover, value = column("nodes_hitrates"), np.full(tree.size, np.nan)
    value[leaf] = column("target_weights")
    while (waiting := np.flatnonzero(np.isnan(value))).size:
        children = np.array([left[waiting], right[waiting]]) + first[tree[waiting]]
        value[waiting] = np.average(value[children], axis=0, weights=cover[children])
    columns = {
        "children_left": left,
        "children_right": right,
        "children_default": left,
        "features": column("nodes_featureids"),
        "thresholds": column("nodes_values"),
        "values": value[:, None],
        "node_sample_weight": cover,
    }
    parts = zip(*(np.split(values, first[1:]) for values in columns.values()), strict=True)
    return [dict(zip(columns, part, strict=True)) for part in parts]
