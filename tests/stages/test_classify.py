from dataclasses import replace

import numpy as np
import pytest
import torch

import pointprior
from pointprior.execution.executor import summarize_cloud
from pointprior.knowledge.loader import serialize_knowledge
from pointprior.models.batch import build_batch
from pointprior.models.network import Network
from pointprior.stages.registry import create_stage
from support.clouds import clear_labels
from support.surveys import append_points

WATER = 9
BRIDGE = 17
NOISE_CODES = [7, 18]


def prepare_stage(cloud, **options):
    stage = create_stage("classify", options)
    return stage.prepare(summarize_cloud(stage, cloud))


def modify_model(**changes):
    model = pointprior.load_model("default")
    return replace(model, config=model.config.model_copy(update=changes))


@pytest.fixture(scope="module")
def small_cloud():
    return clear_labels(pointprior.simulate(6000, seed=5, probabilities=True))


@pytest.fixture(scope="module")
def sparse_cloud():
    """Unlabelled, except for 200 points each of water and bridge."""
    cloud = pointprior.simulate(6000, density=1, seed=5)
    labels = np.zeros(len(cloud), np.uint8)
    labels[:400] = np.repeat([WATER, BRIDGE], 200)
    return cloud.with_attributes({"classification": labels})


def test_labels_follow_their_points_in_any_order(unlabelled_cloud):
    order = np.random.default_rng(0).permutation(len(unlabelled_cloud))
    expected = pointprior.classify(unlabelled_cloud)
    shuffled = pointprior.classify(unlabelled_cloud.select(order))
    assert np.array_equal(shuffled.cloud.xyz, unlabelled_cloud.xyz[order])
    assert np.mean(shuffled.labels == expected.labels[order]) >= 0.999
    assert {"reading", "features", "network", "rules", "smoothing"} <= set(expected.report["seconds"])


@pytest.mark.parametrize(("colour_bits", "expected_range"), [(None, 65535), (12, 4095)])
def test_colour_depth_is_decided_once_and_can_be_overridden(colour_bits, expected_range, simulated_truth):
    dark_channel = np.where(np.arange(len(simulated_truth)) == 7, 4000, simulated_truth["red"] >> 8)
    cloud = simulated_truth.with_attributes(dict.fromkeys(("red", "green", "blue"), dark_channel))
    assert prepare_stage(cloud, model="hessigheim", colour_bits=colour_bits).statistics.colour_range == expected_range


def test_outliers_are_noise_and_do_not_distort_the_terrain(simulated_truth):
    random = np.random.default_rng(0)
    point_count = len(simulated_truth)
    outliers = simulated_truth.xyz[random.choice(np.flatnonzero(simulated_truth.labels == 2), 80)]
    outliers[:, 2] += np.concatenate([-random.uniform(3, 40, 40), random.uniform(70, 400, 40)])
    clean = append_points(simulated_truth, outliers[:0])
    noisy = append_points(simulated_truth, outliers)
    heights = [pointprior.features(cloud).cloud["relative_elevation"][:point_count] for cloud in (clean, noisy)]
    assert np.percentile(np.abs(heights[0] - heights[1]), 99.9) < 0.1
    labels = pointprior.classify(noisy).labels
    assert labels[point_count:].tolist() == [7] * 40 + [18] * 40
    assert not np.isin(labels[:point_count], NOISE_CODES).any()
    assert np.mean(labels[:point_count] == pointprior.classify(clean).labels) > 0.997
    assert not np.isin(pointprior.classify(noisy, noise=False).labels, NOISE_CODES).any()


def test_noise_classes_of_a_model_follow_the_noise_option(small_cloud):
    codes = pointprior.load_model("default").config.codes
    ordinary_codes = [code for code in codes if code not in NOISE_CODES]
    model = modify_model(codes=(*codes[:-1], 18) if 18 not in codes else codes, merged_classes={}, knowledge="")
    with_noise = prepare_stage(small_cloud, model=model, refine=False)
    assert 18 in with_noise.codes
    assert with_noise.outlier_codes == tuple(NOISE_CODES)
    without_noise = pointprior.classify(small_cloud, model=model, refine=False, noise=False)
    assert set(without_noise.codes) <= set(ordinary_codes)
    assert np.allclose(without_noise.probabilities.sum(axis=1), 1, atol=1e-4)


def test_detailed_classes_are_merged_by_default(small_cloud):
    model = modify_model(merged_classes={4: 5})
    detailed = pointprior.classify(small_cloud, model=model, refine=False, detailed_classes=True)
    merged = pointprior.classify(small_cloud, model=model, refine=False)
    assert 4 in detailed.labels
    assert 4 not in merged.labels
    expected = detailed.probabilities[:, [detailed.codes.index(4), detailed.codes.index(5)]].sum(axis=1)
    assert np.allclose(merged.probabilities[:, merged.codes.index(5)], expected, atol=1e-5)


def test_device_out_of_memory_gets_smaller_crops(unlabelled_cloud, monkeypatch):
    expected = pointprior.classify(unlabelled_cloud).labels
    forward = Network.forward
    max_voxel_count = 20_000

    def forward_with_limit(network, batch):
        if len(batch.voxel_indices) > max_voxel_count:
            raise torch.OutOfMemoryError
        return forward(network, batch)

    monkeypatch.setattr(Network, "forward", forward_with_limit)
    assert np.mean(pointprior.classify(unlabelled_cloud).labels == expected) > 0.995
    max_voxel_count = 0
    with pytest.raises(pointprior.PointpriorError, match=r"device.*cpu"):
        pointprior.classify(unlabelled_cloud)


def test_thinned_buffer_keeps_the_points_that_the_network_samples(unlabelled_cloud):
    prepared = prepare_stage(unlabelled_cloud, seed=3)
    config = prepared.predictor_spec.model.config
    xyz = unlabelled_cloud.xyz
    thinned_xyz = np.vstack([xyz[:1], xyz[prepared.thin_buffer(xyz)]])
    full, thinned = (build_batch(points, {}, config, 3)[0] for points in (xyz, thinned_xyz))
    assert sorted(full.levels[0].points.tolist()) == sorted(thinned.levels[0].points.tolist())


def test_buffer_covers_the_rules_inside_the_network(small_cloud):
    rules = 'scheme = "asprs"\nlayers = 3\nrules = ["building(x) & near(x, y, 10) -> building(y)"]'
    plain = prepare_stage(small_cloud, model=modify_model(rules="")).requirements
    with_rules = prepare_stage(small_cloud, model=modify_model(rules=rules)).requirements
    assert with_rules.buffer >= plain.buffer + 30 - 1e-9


def test_sparse_cloud_keeps_the_labels_that_the_run_cannot_produce(sparse_cloud):
    model = modify_model(low_support_codes=(WATER, BRIDGE))
    result = pointprior.classify(sparse_cloud, model=model)
    assert np.array_equal(result.labels[:400], sparse_cloud.labels[:400])
    assert not np.isin(result.labels[400:], [WATER, BRIDGE]).any()
    assert any("does not predict water or bridge" in note for note in result.report["notes"])


def test_model_trained_on_sparse_clouds_keeps_its_knowledge(sparse_cloud):
    knowledge = pointprior.load_knowledge("asprs")
    model = modify_model(density_range=(0.5, 2.0), low_support_codes=(WATER,), knowledge=serialize_knowledge(knowledge))
    prepared = prepare_stage(sparse_cloud, model=model)
    assert prepared.knowledge == knowledge
    assert not any("below" in warning for warning in prepared.warnings)


@pytest.mark.parametrize("options", [{"strength": 400}, {"sweeps": 0}, {"knowledge": "asprs"}])
def test_refinement_options_are_refused_without_refinement(options):
    with pytest.raises(pointprior.InputError, match=f"`{next(iter(options))}`.*`refine`"):
        create_stage("classify", {"refine": False} | options)


def test_knowledge_for_another_scheme_is_refused(small_cloud):
    with pytest.raises(pointprior.InputError, match="another class scheme"):
        pointprior.classify(small_cloud, knowledge="hessigheim")
