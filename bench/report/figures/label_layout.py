"""Positions the labels of a scatter plot so that they overlap neither each other nor a marker. It is deterministic.

Lengths are in points, from the lower left corner of the plot area. A box is (left, bottom, right, top), and a segment
is (x1, y1, x2, y2).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
type Mask = NDArray[np.bool_]

MARKER_RADIUS = 3.5
MIN_LEADER_LENGTH = 6.0
_GRID_STEP = 2.5
_CANDIDATE_COUNT = 900
_PASS_COUNT = 4
# Each cost is in points of leader length.
_LEADER_THROUGH_LABEL_COST = 150
_LEADER_THROUGH_MARKER_COST = 40
_LEADER_CROSSING_COST = 25
_VERTICAL_LEADER_COST = 25  # it would be hidden by the marker's error bar
_COVERED_LINE_COST = 12


@dataclass(frozen=True)
class Scene:
    """The plot area and its fixed contents."""

    width: float
    height: float
    markers: Array
    """The centres of all markers, of shape (marker count, 2)."""
    lines: Array
    """The horizontal and vertical segments that labels should not cover, of shape (line count, 4)."""


def place_labels(scene: Scene, anchors: Array, sizes: Array) -> Array | None:
    """Return a box for each label, or None if `scene` has too little free area.

    `anchors` holds the marker centre of each label, and `sizes` its width and height. Each label in turn takes its
    cheapest free position, the most crowded first. Later passes move it if the other labels leave a cheaper one.
    """
    candidates = [_list_candidates(scene, anchor, size) for anchor, size in zip(anchors, sizes, strict=True)]
    distances = np.linalg.norm(anchors[:, None] - scene.markers[None], axis=2)
    order = np.argsort(-np.exp(-distances / 20).sum(1).round(6), kind="stable")
    boxes = np.full((len(anchors), 4), np.nan)
    for _ in range(_PASS_COUNT):
        previous_boxes = boxes.copy()
        for index in order:
            others = ~np.isnan(boxes[:, 0]) & (np.arange(len(anchors)) != index)
            free = candidates[index][~_find_overlaps(candidates[index], boxes[others]).any(1)][:_CANDIDATE_COUNT]
            if not len(free):
                return None
            costs = _compute_costs(scene, free, anchors[index], boxes[others], anchors[others])
            boxes[index] = free[costs.round(6).argmin()]
        if np.array_equal(boxes, previous_boxes):
            break
    return boxes


def build_leaders(anchors: Array, boxes: Array) -> Array:
    """Return the segment from each of `anchors` to the nearest point of its box."""
    ends = np.clip(anchors, boxes[:, :2], boxes[:, 2:])
    return np.hstack([np.broadcast_to(anchors, ends.shape), ends])


def _list_candidates(scene: Scene, anchor: Array, size: Array) -> Array:
    """Return the boxes of `size` on a grid that are in `scene` and cover no marker, nearest to `anchor` first."""
    lefts = np.arange(1, scene.width - size[0] - 1, _GRID_STEP)
    bottoms = np.arange(1 + (anchor[1] - size[1] / 2 - 1) % _GRID_STEP, scene.height - size[1] - 1, _GRID_STEP)
    corners = np.stack(np.meshgrid(lefts, bottoms), axis=-1).reshape(-1, 2)
    boxes = np.hstack([corners, corners + size])
    boxes = boxes[~_find_overlaps(boxes, _build_marker_boxes(scene.markers)).any(1)]
    lengths = _compute_lengths(build_leaders(anchor, boxes))
    order = np.argsort(lengths.round(6), kind="stable")
    candidates: Array = boxes[order[lengths[order] >= MIN_LEADER_LENGTH]]
    return candidates


def _compute_costs(scene: Scene, boxes: Array, anchor: Array, other_boxes: Array, other_anchors: Array) -> Array:
    """Return the cost of each of `boxes` as the position of the label of `anchor`."""
    leaders = build_leaders(anchor, boxes)
    other_leaders = build_leaders(other_anchors, other_boxes)
    other_markers = scene.markers[np.abs(scene.markers - anchor).max(1) > MARKER_RADIUS]
    lengths = _compute_lengths(leaders)
    label_hits = _find_box_hits(leaders, other_boxes).sum(1) + _find_box_hits(other_leaders, boxes).sum(0)
    line_corners = scene.lines.reshape(-1, 2, 2)
    line_boxes = np.hstack([line_corners.min(1), line_corners.max(1)])
    costs: Array = (
        lengths
        + 0.2 * np.abs((boxes[:, 1] + boxes[:, 3]) / 2 - anchor[1])
        + _LEADER_THROUGH_LABEL_COST * label_hits
        + _LEADER_THROUGH_MARKER_COST * _find_box_hits(leaders, _build_marker_boxes(other_markers)).sum(1)
        + _LEADER_CROSSING_COST * _find_crossings(leaders, other_leaders).sum(1)
        + _VERTICAL_LEADER_COST * (np.abs(leaders[:, 2] - anchor[0]) < 0.35 * lengths)
        + _COVERED_LINE_COST * _find_overlaps(boxes, line_boxes).sum(1)
    )
    return costs


def _build_marker_boxes(centres: Array) -> Array:
    return np.hstack([centres - MARKER_RADIUS, centres + MARKER_RADIUS])


def _compute_lengths(segments: Array) -> Array:
    return np.hypot(segments[:, 2] - segments[:, 0], segments[:, 3] - segments[:, 1])


def _find_overlaps(first: Array, second: Array) -> Mask:
    """Return whether each box of `first` overlaps each box of `second`, in shape (len(first), len(second))."""
    left, bottom, right, top = first.T[:, :, None]
    mask: Mask = (left < second[:, 2]) & (right > second[:, 0]) & (bottom < second[:, 3]) & (top > second[:, 1])
    return mask


def _find_box_hits(segments: Array, boxes: Array) -> Mask:
    """Return whether each of `segments` intersects each of `boxes`. One that does crosses a diagonal or ends inside."""
    crosses_diagonal = _find_crossings(segments, boxes) | _find_crossings(segments, boxes[:, [0, 3, 2, 1]])
    return crosses_diagonal | _find_overlaps(segments[:, [2, 3, 2, 3]], boxes)


def _find_crossings(first: Array, second: Array) -> Mask:
    """Return whether each segment of `first` crosses each segment of `second`."""
    return _find_straddles(first, second) & _find_straddles(second, first).T


def _find_straddles(lines: Array, segments: Array) -> Mask:
    """Return whether the ends of each of `segments` are on opposite sides of each of `lines`."""
    x1, y1, x2, y2 = lines.T[:, :, None]
    start_side, end_side = ((x2 - x1) * (y - y1) - (y2 - y1) * (x - x1) for x, y in (segments.T[:2], segments.T[2:]))
    mask: Mask = start_side * end_side < 0
    return mask
