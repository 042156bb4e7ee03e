"""The accuracy of the default model on real tiles and on degraded copies, before and after refinement."""

import numpy as np

import pointprior
from data_paths import DATA_DIRECTORY, DELFT_PATH, IGN_IGNORED_CODES
from pointprior.data.metrics import Scores
from tables import print_header, print_row

GROUND_CODE = 2
BUILDING_CODE = 6
SLOPE_DIRECTION = (0.6, 0.8)


def thin_cloud(cloud, density):
    """Return a random subset with about `density` points per square metre of the bounding box."""
    area = np.ptp(cloud.xyz[:, 0]) * np.ptp(cloud.xyz[:, 1])
    return cloud.select(np.random.default_rng(0).random(len(cloud)) < density * area / len(cloud))


def displace_points(cloud, offsets):
    return pointprior.Cloud(cloud.xyz + offsets, {name: cloud[name] for name in cloud.dimensions})


def add_position_noise(cloud, standard_deviation):
    return displace_points(cloud, np.random.default_rng(0).normal(0, standard_deviation, cloud.xyz.shape))


def shear_vertically(cloud, gradient):
    distances = (cloud.xyz[:, :2] - cloud.xyz[0, :2]) @ SLOPE_DIRECTION
    return displace_points(cloud, np.outer(distances, [0, 0, gradient]))


def clear_dimension(cloud, name):
    return cloud.with_attributes({name: np.zeros_like(cloud[name])})


def compute_pooled_scores(clouds, **classify_options):
    counts = 0
    for cloud in clouds:
        result = pointprior.classify(clear_dimension(cloud, "classification"), **classify_options)
        counts += pointprior.evaluate(result, cloud, ignore=IGN_IGNORED_CODES).counts
    return Scores(counts)


def format_score_changes(clouds):
    """Return a cell "network → refined" for each of OA, mean F1, mean IoU, ground F1 and building F1."""
    metrics = []
    for refine in (False, True):
        scores = compute_pooled_scores(clouds, refine=refine)
        class_metrics = scores.f1[[GROUND_CODE, BUILDING_CODE]]
        metrics.append([scores.overall_accuracy, scores.mean_f1, scores.mean_iou, *class_metrics])
    return [f"{before:.1f} → {after:.1f}" for before, after in zip(*metrics, strict=True)]


def main():
    clouds = [pointprior.read(path) for path in sorted((DATA_DIRECTORY / "ign" / "val").glob("*.laz"))]
    sparse_path = next((DATA_DIRECTORY / "ign" / "sparse").glob("*.laz"))
    cases = {
        "IGN validation": clouds,
        "The same, without intensity": [clear_dimension(cloud, "intensity") for cloud in clouds],
        "The same, thinned to 4 points/m²": [thin_cloud(cloud, 4) for cloud in clouds],
        "The same, with 6 cm of noise": [add_position_noise(cloud, 0.06) for cloud in clouds],
        "The same, sheared to a slope of 35°": [shear_vertically(cloud, 0.7) for cloud in clouds],
        "IGN, another site at 0.3 points/m²": [pointprior.read(sparse_path)],
    }
    print_header("Data", "OA", "Mean F1", "Mean IoU", "F1, ground", "F1, building")
    for name, case_clouds in cases.items():
        print_row(name, *format_score_changes(case_clouds))
    # Delft's truth has trees and cars in one class, so only ground and building can be scored.
    *_, ground_cell, building_cell = format_score_changes([pointprior.read(DELFT_PATH)])
    print_row("Delft", "", "", "", ground_cell, building_cell)


if __name__ == "__main__":
    main()
