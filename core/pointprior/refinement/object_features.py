"""Computes the object properties that rules and assignments test, from a labelling of the cloud."""

from collections.abc import Callable, Iterable

import numpy as np

from pointprior.knowledge import object_features as quantities
from pointprior.knowledge.object_features import ObjectFeature
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.segmentation.components import Segments
from pointprior.segmentation.objects import segment_objects
from pointprior.segmentation.properties import (
    compute_heights,
    compute_lengths,
    compute_plan_areas,
    find_touching_segments,
)
from pointprior.segmentation.scale import SegmentScale
from pointprior.segmentation.surfaces import segment_surfaces

type _Segmenter = Callable[[np.ndarray, SegmentScale], Segments]


def compute_object_features(
    cloud: FeatureCloud, labels: np.ndarray, features: Iterable[ObjectFeature]
) -> dict[str, np.ndarray]:
    """Return each feature by name, for the class codes `labels`, in tree order. Withheld points belong to no object.

    `touches` is +inf or -inf, so that no softness makes it half true.
    """
    scale = SegmentScale.from_density(cloud.statistics.density)
    present_mask = ~cloud.sort(cloud.cloud.get_flag_mask("withheld"))
    segmentations: dict[tuple[_Segmenter, tuple[int, ...]], Segments] = {}
    values_by_name = {}
    for feature in features:
        member_mask = present_mask & np.isin(labels, feature.codes)
        xyz = cloud.xyz[member_mask]
        segmenter = segment_surfaces if feature.quantity == quantities.SURFACE_AREA else segment_objects
        if (segmenter, feature.codes) not in segmentations:
            segmentations[segmenter, feature.codes] = segmenter(xyz, scale)
        segments = segmentations[segmenter, feature.codes]

        if feature.quantity == quantities.TOUCHES:
            other_xyz = cloud.xyz[present_mask & ~member_mask & np.isin(labels, feature.other_codes)]
            segment_values = np.where(find_touching_segments(xyz, segments, other_xyz, scale.max_gap), np.inf, -np.inf)
        elif feature.quantity == quantities.HEIGHT:
            segment_values = compute_heights(xyz, segments)
        elif feature.quantity == quantities.LENGTH:
            segment_values = compute_lengths(xyz, segments)
        else:
            segment_values = compute_plan_areas(xyz, segments, scale.cell_width)
        values = np.full(len(cloud), np.nan, np.float32)
        values[member_mask] = segment_values[segments.indices]
        values_by_name[feature.name] = values
    return values_by_name
