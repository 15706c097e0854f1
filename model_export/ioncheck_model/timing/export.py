"""A fitted forest to ONNX, proved equal to it."""

import base64
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import RobustScaler

from ioncheck.arrays import Floats, Floats32
from ioncheck.errors import IoncheckError
from ioncheck.machine.runtime import open_session
from ioncheck.timing.card import FOREST_INPUT
from ioncheck_model.timing.recipes import CATEGORIES, Fitted

SAMPLE_KEY = "explanation_sample"
OPSETS = {"": 17, "ai.onnx.ml": 3}
TOLERANCE = 2e-5  # relative; ONNX sums the trees in float32
PROBED_TREES = 8


def export_forest(fitted: Fitted, sample: Floats32, weight: Floats) -> bytes:
    """The forest on raw features, carrying a weighted sample of steps to explain it with."""
    forest, sample = fitted.forest, sample[:, : len(fitted.names)]
    model = convert_sklearn(
        forest,
        "timing",
        [(FOREST_INPUT, FloatTensorType([None, len(fitted.names)]))],
        target_opset=OPSETS,
    )
    nodes = tree_attributes(model)
    trees = [estimator.tree_ for estimator in forest.estimators_]
    first_node = np.cumsum([0, *(tree.node_count for tree in trees)])
    place = first_node[np.array(nodes["nodes_treeids"].ints)] + nodes["nodes_nodeids"].ints
    thresholds = _raw_thresholds(fitted, trees)
    nodes["nodes_values"].floats[:] = thresholds[place].tolist()
    # SHAP needs each node's share of the training data, which skl2onnx does not write.
    covers = np.concatenate([tree.weighted_n_node_samples for tree in trees])
    nodes["nodes_hitrates"].floats[:] = covers[place].tolist()

    table = np.column_stack([sample, weight]).astype("<f4")
    onnx.helper.set_model_props(model, {SAMPLE_KEY: base64.b64encode(table.tobytes()).decode()})
    model.opset_import.sort(key=lambda opset: opset.domain)  # so that a seed fixes every byte
    exported: bytes = model.SerializeToString()
    verify(exported, fitted, _probes(fitted, sample, np.split(thresholds, first_node[1:-1])))
    return exported


def tree_attributes(model: onnx.ModelProto) -> dict[str, onnx.AttributeProto]:
    (node,) = (node for node in model.graph.node if node.op_type == "TreeEnsembleRegressor")
    return {attribute.name: attribute for attribute in node.attribute}


def verify(exported: bytes, fitted: Fitted, features: Floats32) -> None:
    (got,) = open_session(exported).run(None, {FOREST_INPUT: features})
    wanted = fitted.estimator.predict(features)
    if wrong := int((~np.isclose(got.ravel(), wanted, TOLERANCE, 1e-6)).sum()):
        raise IoncheckError(
            f"The ONNX forest differs from the fitted one on {wrong} of {len(features)} inputs, so "
            "it was not saved. Reinstall the `train` extra, and report this if it happens again."
        )


def _raw_thresholds(fitted: Fitted, trees: list[Any]) -> Floats32:
    """For every node, the largest raw float32 that goes left.

    A tree sees only the order of values, so scaling folds into its thresholds exactly. That also
    settles the inputs that float32 rounding would otherwise send down the other branch.
    """
    feature = np.concatenate([tree.feature for tree in trees])
    threshold = np.concatenate([tree.threshold for tree in trees])
    raw = np.zeros(threshold.size, dtype=np.float32)
    for column, name in enumerate(fitted.names):
        if (nodes := np.flatnonzero(feature == column)).size:
            distinct, which = np.unique(threshold[nodes], return_inverse=True)
            raw[nodes] = _largest_not_above(distinct, _scaling(fitted, name))[which]
    return raw


def _scaling(fitted: Fitted, name: str) -> Callable[[Floats32], Floats32]:
    if isinstance(fitted.estimator, Pipeline):
        scaler = fitted.estimator[0].named_transformers_[name]
        if isinstance(scaler, RobustScaler):
            return lambda raw: np.asarray(scaler.transform(raw[:, None])[:, 0])
    return lambda raw: raw


def _largest_not_above(threshold: Floats, scaled: Callable[[Floats32], Floats32]) -> Floats32:
    """Bisection over the float32 values, which their bits number in order."""

    def value(number: Any) -> Floats32:
        magnitude: Floats32 = np.abs(number).astype(np.int32).view(np.float32)
        return np.where(number < 0, -magnitude, magnitude)

    high = np.full(threshold.size, np.float32(1e15).view(np.int32), dtype=np.int64)
    low = -high
    while (high - low > 1).any():
        middle = (low + high) // 2
        goes_left = scaled(value(middle)) <= threshold
        low, high = np.where(goes_left, middle, low), np.where(goes_left, high, middle)
    return value(low)


def _probes(fitted: Fitted, sample: Floats32, thresholds: list[Floats32]) -> Floats32:
    """The sample, and copies moved onto and to either side of a threshold on their own path."""
    rng = np.random.default_rng(0)
    encoded = sample
    if isinstance(fitted.estimator, Pipeline):
        encoded = fitted.estimator[0].transform(sample)
    probes = [sample]
    for estimator, raw in zip(fitted.forest.estimators_[:PROBED_TREES], thresholds, strict=False):
        paths = estimator.decision_path(encoded)
        inner_nodes = np.diff(paths.indptr) - 1
        rows = np.flatnonzero(inner_nodes)
        node = paths.indices[paths.indptr[rows] + rng.integers(inner_nodes[rows])]
        for towards in (raw[node], np.float32(-np.inf), np.float32(np.inf)):
            moved = sample.copy()
            moved[rows, estimator.tree_.feature[node]] = np.nextafter(raw[node], towards)
            probes.append(moved)
    joined = np.concatenate(probes)
    categories = [fitted.names.index(name) for name in CATEGORIES]
    joined[:, categories] = joined[:, categories].round()
    return joined
