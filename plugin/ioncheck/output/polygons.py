"""Plane geometry, for measured regions and for apertures."""

import numpy as np

from ioncheck.arrays import Floats

_PAIRS_AT_ONCE = 2**18


def convex_hull(points: Floats) -> Floats:
    """Its corners, anticlockwise; only one or two if the points span no area."""
    ordered = sorted({(x, y) for x, y in points.tolist()})
    corners = _chain(ordered)[:-1] + _chain(ordered[::-1])[:-1]
    return np.array(corners or ordered, dtype=float).reshape(-1, 2)


def depth_inside(polygon: Floats, points: Floats) -> Floats:
    """Each point's distance from the polygon's edge: positive inside, negative outside."""
    parts = 1 + len(polygon) * len(points) // _PAIRS_AT_ONCE
    return np.concatenate([_depth_inside(polygon, part) for part in np.array_split(points, parts)])


def _depth_inside(polygon: Floats, points: Floats) -> Floats:
    edge_x, edge_y = (np.roll(polygon, -1, axis=0) - polygon).T
    x, y = points[:, :1] - polygon[:, 0], points[:, 1:] - polygon[:, 1]  # (points, edges)
    along = np.clip((x * edge_x + y * edge_y) / np.maximum(edge_x**2 + edge_y**2, 1e-300), 0, 1)
    distance = np.hypot(x - along * edge_x, y - along * edge_y).min(axis=1)
    # Inside, a ray along +x crosses an odd number of edges.
    above = y >= 0
    crosses = (above != np.roll(above, -1, axis=1)) & ((edge_x * y > edge_y * x) == above)
    depth: Floats = np.where(crosses.sum(axis=1) % 2, distance, -distance)
    return depth


def _chain(ordered: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """One side of the hull, by Andrew's monotone chain."""
    chain: list[tuple[float, float]] = []
    for x, y in ordered:
        while len(chain) > 1:
            (x0, y0), (x1, y1) = chain[-2:]
            if (x1 - x0) * (y - y0) - (y1 - y0) * (x - x0) > 1e-12:
                break
            chain.pop()
        chain.append((x, y))
    return chain
