import numpy as np
import pytest

import pointprior
from pointprior.data.metrics import Scores
from pointprior.knowledge.loader import parse_knowledge
from pointprior.refinement.cache import RefinementCache
from pointprior.refinement.pipeline import refine_prediction
from support.clouds import clear_labels, get_probabilities, label_by_argmax
from support.refinement import build_prediction


def compute_pooled_scores(paths, label_cloud):
    ignored_codes = "0" if "oakland" in paths[0].name else "64,65,66,67"
    clouds = [pointprior.read(path) for path in paths]
    return Scores(sum(pointprior.evaluate(label_cloud(cloud), cloud, ignore=ignored_codes).counts for cloud in clouds))


@pytest.mark.parametrize(
    "overrides",
    [
        {"neighbours": 4},
        {"falloff": 0.2},
        {"strength": 90},
        {"shield": {"6": 0.1}},
        {"contrast": {"z": 0.1}},
        {"above": {"2": {"6": 2}}},
        {"protect": (6,)},
        {"temperature": 4},
    ],
    ids=lambda overrides: next(iter(overrides)),
)
def test_cache_does_not_change_the_result(overrides):
    random = np.random.default_rng(0)
    prediction = build_prediction(random.random((400, 3)) * 4, random.dirichlet([1, 1, 1], 400), [1, 2, 6])
    knowledge = parse_knowledge("smoothing.strength = 15")
    cache = RefinementCache()
    first = refine_prediction(prediction, knowledge, cache=cache)
    cached = refine_prediction(prediction, knowledge.with_overrides(**overrides), cache=cache)
    uncached = refine_prediction(prediction, knowledge.with_overrides(**overrides))
    assert cached.solver_report == uncached.solver_report != first.solver_report
    assert np.array_equal(cached.labels, uncached.labels)


def test_rule_reads_a_dimension_in_any_spelling():
    cloud = pointprior.Cloud(np.eye(3) * 9, {"ReturnNumber": np.array([3, 1, 2], np.uint8)})
    knowledge = parse_knowledge('scheme = "asprs"\nrules = ["return_number(x) >= 2 -> !building(x)"]')
    result = pointprior.refine(cloud, scores=np.tile([0.4, 0.6], (3, 1)), codes=[5, 6], knowledge=knowledge)
    assert result.labels.tolist() == [5, 6, 5]


def test_class_map_and_extra_dimensions(unlabelled_cloud, tile_path, tmp_path):
    unmapped_labels = pointprior.refine(unlabelled_cloud).labels
    mapped_labels = np.where(np.isin(unmapped_labels, [3, 4, 5]), 64, unmapped_labels)
    previous_labels = label_by_argmax(unlabelled_cloud).labels
    pointprior.write(unlabelled_cloud.with_attributes({"classification": previous_labels}), tmp_path / "input.laz")
    output = pointprior.refine(
        tmp_path / "input.laz",
        tmp_path / "output.laz",
        scheme="asprs",
        class_map="vegetation=64",
        extras="confidence,entropy,previous_class,changed",
    ).cloud

    assert np.array_equal(output.labels, mapped_labels)
    assert len(np.unique(previous_labels)) > 5
    assert np.array_equal(output["previous_class"], previous_labels)
    assert np.array_equal(output["changed"], mapped_labels != previous_labels)
    assert 0.05 < output["changed"].mean() < 0.95
    codes, probabilities = get_probabilities(unlabelled_cloud)
    calibrated = probabilities + 0.002  # the floor of the estimated knowledge
    calibrated /= calibrated.sum(1, keepdims=True)
    assert np.allclose(output["confidence"], calibrated[unmapped_labels[:, None] == codes], atol=1e-4)
    assert np.allclose(output["entropy"], -(calibrated * np.log2(calibrated)).sum(1), atol=1e-4)

    without_extras = pointprior.refine(tile_path, tmp_path / "without_extras.laz").cloud
    assert without_extras.dimensions == pointprior.read(tile_path).dimensions


@pytest.mark.parametrize("point_count", [0, 1, 2, 7])
def test_tiny_clouds_are_processed(point_count, unlabelled_cloud, tmp_path):
    input_path = tmp_path / "input.laz"
    output_path = tmp_path / "output.laz"
    pointprior.write(unlabelled_cloud.select(slice(point_count)), input_path)
    height_bands = parse_knowledge('scheme = "asprs"\nheight_bands = [{ classes = [3, 5], limits = [1] }]')
    runs = [
        (pointprior.refine, {}),
        (pointprior.refine, {"knowledge": "asprs"}),
        (pointprior.refine, {"knowledge": height_bands}),
        (pointprior.classify, {}),
        (pointprior.features, {}),
    ]
    for command, options in runs:
        assert len(command(input_path, output_path, overwrite=True, **options).labels) == point_count
    assert pointprior.evaluate(output_path, input_path, report=tmp_path / "report.html").counts.sum() == point_count


def test_distant_outlier_and_duplicate_points_change_few_labels(unlabelled_cloud):
    xyz = unlabelled_cloud.xyz
    defective_xyz = np.vstack([xyz, [[0, 0, 0]], np.tile(xyz[0], (100_000, 1))])
    expected = pointprior.classify(pointprior.Cloud(xyz)).labels
    assert np.mean(pointprior.classify(pointprior.Cloud(defective_xyz)).labels[: len(xyz)] == expected) > 0.99


@pytest.mark.parametrize("cancelled_stage", ["reading", "tiles", "writing"])
def test_cancelled_run_writes_nothing(cancelled_stage, tile_path, tmp_path):
    with pytest.raises(pointprior.Cancelled):
        pointprior.refine(
            tile_path, tmp_path / "output.laz", tile_points=9000, progress=lambda stage, _: stage != cancelled_stage
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("survey", ["town", "oakland"])
@pytest.mark.parametrize(("classifier", "min_gain"), [("randlanet", 0), ("forest", 0.5)])
def test_defaults_do_not_degrade_real_classifications(survey, classifier, min_gain, data_directory):
    paths = sorted((data_directory / "predicted" / classifier).glob(f"{survey}*"))
    before = compute_pooled_scores(paths, label_by_argmax)
    after = compute_pooled_scores(paths, lambda cloud: pointprior.refine(clear_labels(cloud)))
    assert after.overall_accuracy >= before.overall_accuracy + min_gain
    assert after.mean_f1 >= before.mean_f1
    assert (after.recall >= 0.8 * before.recall).all()


def test_default_model_accuracy_on_real_tiles(data_directory):
    paths = sorted((data_directory / "ign" / "val").glob("*.laz"))
    all_dimensions = compute_pooled_scores(paths, lambda cloud: pointprior.classify(clear_labels(cloud)))
    coordinates_only = compute_pooled_scores(paths, lambda cloud: pointprior.classify(pointprior.Cloud(cloud.xyz)))
    assert all_dimensions.overall_accuracy > 95
    assert coordinates_only.overall_accuracy > 94


def test_default_model_finds_the_ground_with_coordinate_noise(data_directory):
    cloud = pointprior.read(min((data_directory / "ign" / "val").glob("*.laz")))
    noisy_xyz = cloud.xyz + np.random.default_rng(0).normal(0, 0.06, cloud.xyz.shape)
    truth = pointprior.Cloud(noisy_xyz, {"classification": cloud.labels})
    assert pointprior.evaluate(pointprior.classify(clear_labels(truth)), truth).f1[2] > 96
