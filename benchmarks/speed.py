"""Times whole commands, the features and a training step, each against a baseline in the same run."""

import sys
import tempfile
from pathlib import Path

import laspy
import numpy as np
import pgeof
import torch

import pointprior
from data_paths import DELFT_PATH, REFERENCE_DIRECTORY
from pointprior.data.class_scheme import ClassScheme
from pointprior.models.backbones.registry import create_backbone_config
from pointprior.models.batch import build_batch
from pointprior.models.config import ModelConfig
from pointprior.models.network import Network
from tables import print_header, print_row
from timing import measure_seconds, run_command, write_simulated_file

sys.path.insert(0, str(REFERENCE_DIRECTORY))
import open3d_forward

POINT_COUNT = 5_000_000
NEIGHBOUR_COUNT = 10
FEATURE_RADII = (0.5, 1.0, 2.0)
PGEOF_MAX_NEIGHBOURS = 10_000
CLASS_COUNT = 8
LOSSLESS_VOXEL_SIZE = 0.01  # Keeps every point, so that both networks process the same number.


def convert_to_local_float32(xyz):
    return np.ascontiguousarray(xyz - xyz.min(0), np.float32)


def run_minimal_pipeline(input_path, output_path):
    """Do only what any refinement must: read, search for nearest neighbours, and write."""
    las = laspy.read(input_path)
    xyz = convert_to_local_float32(las.xyz)
    pgeof.knn_search(xyz, xyz, NEIGHBOUR_COUNT + 1)
    las.write(output_path)


def print_comparison(task_name, seconds, baseline_name, baseline_seconds):
    print_row(task_name, seconds, baseline_name, baseline_seconds, baseline_seconds / seconds)


def compare_commands(directory):
    simulated_path = write_simulated_file(directory, POINT_COUNT)
    output_path = directory / "output.laz"
    for command in ("refine", "classify"):
        run_command(command, DELFT_PATH, output_path)  # Fills the kernel cache.

    forward_seconds = POINT_COUNT / open3d_forward.points_per_second(str(DELFT_PATH))
    seconds = measure_seconds(run_command, "classify", simulated_path, output_path)
    print_comparison("`classify`, 5 M", seconds, "Open3D-ML, forward pass only", forward_seconds)
    for name, path in {"5 M": simulated_path, "Delft": DELFT_PATH}.items():
        seconds = measure_seconds(run_command, "refine", path, output_path)
        baseline_seconds = measure_seconds(run_minimal_pipeline, path, output_path)
        print_comparison(f"`refine`, {name}", seconds, "laspy I/O and pgeof kNN", baseline_seconds)


def compare_features(cloud):
    xyz = convert_to_local_float32(cloud.xyz)
    feature_ids = [pgeof.EFeatureID.Planarity, pgeof.EFeatureID.Linearity]
    pgeof_seconds = {
        radius: measure_seconds(pgeof.compute_features_selected, xyz, radius, PGEOF_MAX_NEIGHBOURS, feature_ids)
        for radius in FEATURE_RADII
    }
    for radii in ((1.0,), FEATURE_RADII):
        seconds = measure_seconds(
            pointprior.features, cloud, features="planarity,linearity", radius=radii, repeat_count=3
        )
        radii_text = ", ".join(f"{radius:g}" for radius in radii)
        baseline_seconds = sum(pgeof_seconds[radius] for radius in radii)
        print_comparison(f"Features at {radii_text} m", seconds, "pgeof", baseline_seconds)


def measure_training_step(network, create_batch):
    """Time the sampling, the neighbour search, the forward and backward passes and the weight update."""
    optimizer = torch.optim.AdamW(network.train().parameters())

    def run_step():
        logits = network(create_batch()).reshape(-1, CLASS_COUNT)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, torch.arange(len(logits)) % CLASS_COUNT).backward()
        optimizer.step()

    return measure_seconds(run_step, repeat_count=5)


def measure_randlanet_step(crop, size):
    config = ModelConfig(
        backbone=create_backbone_config("randlanet", size),
        scheme=ClassScheme(),
        codes=tuple(range(CLASS_COUNT)),
        inputs=(),
        voxel_size=LOSSLESS_VOXEL_SIZE,
        density_range=(1, 2),
    )
    return measure_training_step(Network(config), lambda: build_batch(crop, {}, config, seed=0)[0])


def compare_training_steps(xyz):
    """Give both implementations the same crop."""
    random = np.random.default_rng(0)
    centre_distances = np.linalg.norm(xyz - np.median(xyz, axis=0), axis=1)
    crop = xyz[np.argsort(centre_distances)[: open3d_forward.CROP]]

    def create_open3d_batch():
        return torch.utils.data.default_collate([open3d_forward.crop(crop, random)])

    baseline_seconds = measure_training_step(open3d_forward.network("cpu"), create_open3d_batch)
    for size in ("compact", "paper"):
        seconds = measure_randlanet_step(crop, size)
        print_comparison(f"Training step, {size} size", seconds, "Open3D-ML", baseline_seconds)


def main():
    print_header("Task", "Seconds", "Baseline", "Baseline seconds", "Speedup")
    with tempfile.TemporaryDirectory() as directory:
        compare_commands(Path(directory))
    cloud = pointprior.read(DELFT_PATH)
    compare_features(cloud)
    compare_training_steps(cloud.xyz - cloud.xyz.min(0))


if __name__ == "__main__":
    main()
