"""The ways to fit a timing model: ours, the paper's, and gradient boosting as a yardstick."""

from typing import Any

import numpy as np
from msgspec import Struct
from scipy.stats import randint, uniform
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.model_selection import KFold, RandomizedSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OrdinalEncoder, RobustScaler

from ioncheck.arrays import Floats, Floats32, Ints
from ioncheck.timing import Cause
from ioncheck.timing.features import APERTURE_CATEGORIES_MM, ENERGY_CATEGORIES_MEV, PAPER_FEATURES
from ioncheck_model.timing.grafting import graft
from ioncheck_model.timing.rows import SLOW_MS, Rows, stratified
from ioncheck_model.timing.travel import nearby_moves

MAX_FAST_ROWS = 12_000
MAX_SLOW_ROWS = 40_000
FILLED_ROWS = 12_000  # moves are copied up to about this many rows
MAX_COPIES = 12
MOVES = (Cause.APERTURE, Cause.PLATES)
LEAF_SHARES = dict(zip(Cause, (2, 14, 40, 42, 2), strict=True))
PAUSE_FEATURES = ("slowest_leaf_mm", "carriage_y_mm", "spot_y_mm")
ROWS_PER_LEAF = 8
MAX_DEPTH = 18

PAPER_SETTINGS: dict[str, Any] = {  # its Table 2
    "n_estimators": 291,
    "max_depth": 31,
    "max_features": 0.7,
    "max_samples": 0.99,
    "min_samples_leaf": 4,
    "min_samples_split": 7,
    "bootstrap": True,
}
# The paper gives the settings that its search found, not the ranges; these enclose them.
SEARCH_RANGES = {
    "n_estimators": randint(100, 401),
    "max_depth": randint(10, 41),
    "max_features": uniform(0.3, 0.7),
    "max_samples": uniform(0.6, 0.4),
    "min_samples_leaf": randint(1, 11),
    "min_samples_split": randint(2, 16),
}
COMPARISON_TREES = 8
COMPARISON_PULSES = 100_000
STRATA = 10
CATEGORIES = {"energy_category": ENERGY_CATEGORIES_MEV, "aperture_category": APERTURE_CATEGORIES_MM}


class ForestSize(Struct, frozen=True):
    trees: int = 24
    leaves: int = 1024


class Fitted(Struct, frozen=True):
    """An estimator that takes the first `len(names)` columns of the table of steps."""

    estimator: Any
    names: tuple[str, ...]
    log_target: bool = False

    @property
    def forest(self) -> Any:
        return self.estimator[-1] if isinstance(self.estimator, Pipeline) else self.estimator

    def predict_ms(self, features: Floats32) -> Floats:
        target: Floats = self.estimator.predict(features[:, : len(self.names)])
        wait_ms = np.expm1(target) if self.log_target else target
        return np.where(features[:, self.names.index("is_first_pulse")], 0, wait_ms)


def copies_for(rows: Rows) -> int:
    """How often each move can be copied; 0 when there are moves in plenty."""
    moves = int(np.isin(rows.cause, MOVES).sum())
    return min(MAX_COPIES, FILLED_ROWS // moves) if moves else 0


def fit_forest(rows: Rows, deliveries: Ints, seed: int, size: ForestSize, copies: int) -> Fitted:
    """Bounded trees on merged rows. Leaves hold weighted means of ms, so sums are unbiased."""
    rng = np.random.default_rng(seed)
    chosen, weight = _sample(rows, deliveries, rng)
    features, wait_ms, cause = rows.features[chosen], rows.wait_ms[chosen], rows.cause[chosen]
    if copies and (moves := np.flatnonzero(np.isin(cause, MOVES))).size:
        more, more_ms = nearby_moves(features[moves], wait_ms[moves], rows.names, copies, rng)
        weight[moves] /= copies + 1
        features, wait_ms = np.concatenate([features, more]), np.append(wait_ms, more_ms)
        weight = np.append(weight, np.repeat(weight[moves], copies))
        cause = np.append(cause, np.repeat(cause[moves], copies))

    # There is one pause a beam and it scatters widely, so more features would only fit noise.
    unseen = [name not in PAUSE_FEATURES for name in rows.names]
    features[np.outer(cause == Cause.LOW_CHARGE_PAUSE, unseen)] = 0

    forests = {}
    present = [kind for kind in Cause if (cause == kind).any()]
    for kind in present:
        own = cause == kind
        share = LEAF_SHARES[kind] / sum(LEAF_SHARES[other] for other in present)
        forests[kind] = RandomForestRegressor(
            size.trees,
            max_leaf_nodes=max(2, min(int(share * size.leaves), int(own.sum()) // ROWS_PER_LEAF)),
            max_depth=MAX_DEPTH,
            max_features=0.7,
            # A bootstrap draws by weight, and would pass over the rare steps that take the time.
            bootstrap=False,
            random_state=seed,
            n_jobs=-1,
        ).fit(features[own], wait_ms[own], weight[own])
    return Fitted(graft(forests, rows.names), rows.names)


def fit_boosting(rows: Rows, deliveries: Ints, seed: int) -> Fitted:
    chosen, weight = _sample(rows, deliveries, np.random.default_rng(seed))
    boosting = HistGradientBoostingRegressor(
        min_samples_leaf=5, early_stopping=False, random_state=seed
    )
    return Fitted(boosting.fit(rows.features[chosen], rows.wait_ms[chosen], weight), rows.names)


def fit_paper_reduced(rows: Rows, deliveries: Ints, seed: int) -> Fitted:
    """The paper's recipe with fewer trees on a capped sample, quick enough for every fold."""
    row, wait_ms = rows.unmerged(deliveries)
    chosen = np.random.default_rng(seed).permutation(row.size)[:COMPARISON_PULSES]
    return fit_paper(rows, row[chosen], wait_ms[chosen], seed, trees=COMPARISON_TREES)


def paper_split(wait_ms: Floats, seed: int) -> tuple[Ints, Ints]:
    """70% of the pulses to train on and 30% to test on, stratified by the log of the wait."""
    target = np.log1p(wait_ms)
    edges = np.unique(np.quantile(target, np.linspace(0, 1, STRATA + 1)[1:-1]))
    strata = np.searchsorted(edges, target)
    lonely = np.bincount(strata)[strata] < 2
    strata[lonely] = np.bincount(strata).argmax()
    train, test = train_test_split(
        np.arange(target.size), test_size=0.3, stratify=strata, random_state=seed
    )
    return train, test


def fit_paper(
    rows: Rows, row: Ints, wait_ms: Floats, seed: int, *, trees: int | None = None, search: int = 0
) -> Fitted:
    """One training row a pulse. `search` is the number of settings to try, by 5-fold search."""
    settings = PAPER_SETTINGS | ({"n_estimators": trees} if trees else {})
    # One transformer a column keeps the columns in order, which the export relies on.
    encoders = [(name, _encoder(name), [i]) for i, name in enumerate(PAPER_FEATURES)]
    pipeline = Pipeline(
        [
            ("encode", ColumnTransformer(encoders)),
            ("forest", RandomForestRegressor(**settings, random_state=seed, n_jobs=-1)),
        ]
    )
    features, target = rows.features[row, : len(PAPER_FEATURES)], np.log1p(wait_ms)
    if search:
        pipeline = RandomizedSearchCV(
            pipeline,
            {f"forest__{name}": values for name, values in SEARCH_RANGES.items()},
            n_iter=search,
            cv=KFold(5, shuffle=True, random_state=seed),
            scoring="neg_mean_absolute_error",
            random_state=seed,
        )
    pipeline.fit(features, target)
    return Fitted(pipeline.best_estimator_ if search else pipeline, tuple(PAPER_FEATURES), True)


def _encoder(name: str) -> Any:
    if name in CATEGORIES:
        return OrdinalEncoder(categories=[range(len(CATEGORIES[name]) + 1)], dtype=np.float32)
    return "passthrough" if name.startswith("is_") else RobustScaler()


def _sample(rows: Rows, deliveries: Ints, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """A bounded sample of these deliveries' rows, weighted to stand for all of them."""
    usable = np.isin(rows.delivery, deliveries) & (rows.weight > 0)
    usable &= rows.column("is_first_pulse") == 0
    slow = (rows.cause >= Cause.APERTURE) | (rows.wait_ms > SLOW_MS)
    # Long scans are rare among the fast steps, and a plain sample would miss them.
    lengthy = ~slow & (rows.wait_ms > np.quantile(rows.wait_ms[usable], 0.98))
    caps = (slow, MAX_SLOW_ROWS), (lengthy, MAX_FAST_ROWS // 4), (~slow & ~lengthy, MAX_FAST_ROWS)
    return stratified(rows.weight, [(np.flatnonzero(usable & s), cap) for s, cap in caps], rng)
