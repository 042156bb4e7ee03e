"""Dimensions and records that pass from one run to the next."""

from dataclasses import replace

import numpy as np
import pytest

import pointprior
from pointprior.stages.provenance import get_recorded_scheme
from support.clouds import clear_labels


@pytest.fixture(scope="module")
def bare_cloud():
    cloud = clear_labels(pointprior.simulate(6000, seed=5))
    return replace(cloud, provenance=None)


@pytest.fixture(scope="module")
def classified_path(bare_cloud, tmp_path_factory):
    path = tmp_path_factory.mktemp("classified") / "tile.laz"
    pointprior.classify(bare_cloud, path, extras="confidence,previous_class")
    return path


def add_wrong_scores(cloud, names=("prob_2", "prob_64")):
    """Add another classifier's scores, which favour the second class everywhere."""
    return cloud.with_attributes(
        {name: np.full(len(cloud), value, np.float32) for name, value in zip(names, (0.01, 0.99), strict=True)}
    )


def list_probability_dimensions(cloud):
    return [name for name in cloud.dimensions if name.startswith("prob")]


@pytest.mark.parametrize("names", [("prob_2", "prob_64"), ("logit_2", "logit_64"), ("ground", "building")])
@pytest.mark.parametrize("extension", ["laz", "ply", "csv"])
def test_stale_scores_never_override_newer_labels(names, extension, bare_cloud, tmp_path):
    source = tmp_path / f"in.{extension}"
    pointprior.write(add_wrong_scores(bare_cloud, names), source)
    classified = pointprior.classify(source, tmp_path / f"out.{extension}")
    assert sorted(classified.dropped_dimensions) == sorted(names)
    assert not set(names) & set(classified.cloud.dimensions)
    assert np.mean(pointprior.refine(tmp_path / f"out.{extension}").labels == classified.labels) > 0.97


def test_new_probabilities_do_not_mix_with_old_ones(bare_cloud, tmp_path):
    pointprior.write(add_wrong_scores(bare_cloud), tmp_path / "in.laz")
    result = pointprior.classify(tmp_path / "in.laz", tmp_path / "out.laz", probabilities=True)
    assert np.allclose(sum(result.cloud[name] for name in list_probability_dimensions(result.cloud)), 1, atol=1e-4)
    assert np.array_equal(result.probabilities, pointprior.classify(tmp_path / "in.laz").probabilities)


def test_result_never_returns_the_probabilities_of_its_input(bare_cloud, tmp_path):
    codes = pointprior.classify(bare_cloud).codes
    cloud = bare_cloud.with_attributes({f"prob_{code}": np.zeros(len(bare_cloud), np.float32) for code in codes})
    with pytest.raises(pointprior.InputError, match="probabilities=True"):
        _ = pointprior.classify(cloud, tmp_path / "out.laz").probabilities


def test_refine_keeps_only_the_scores_that_it_used(bare_cloud, tmp_path):
    cloud = add_wrong_scores(bare_cloud, ("probability_2", "probability_6"))
    kept = pointprior.refine(cloud, tmp_path / "kept.laz")
    assert kept.dropped_dimensions == []
    assert np.allclose(kept.probabilities, [0.01, 0.99])
    assert list_probability_dimensions(pointprior.refine(cloud, probabilities=True).cloud) == ["prob_2", "prob_6"]
    scores = np.tile([0.9, 0.1], (len(cloud), 1))
    assert list_probability_dimensions(pointprior.refine(cloud, scores=scores, codes=[2, 6]).cloud) == []


def test_confidence_is_dropped_only_if_an_earlier_run_wrote_it(bare_cloud, classified_path):
    assert pointprior.classify(classified_path).dropped_dimensions == ["confidence"]
    photogrammetric = bare_cloud.with_attributes({"confidence": np.full(len(bare_cloud), 7, np.uint8)})
    assert (pointprior.classify(photogrammetric).cloud["confidence"] == 7).all()


def test_refine_inherits_the_scheme_of_its_input(classified_path, tmp_path):
    knowledge_path = tmp_path / "rules.toml"
    knowledge_path.write_text('rules = ["height(x) > 5 -> !ground(x)"]')
    pointprior.features(classified_path, tmp_path / "features.laz", features="planarity")
    for source in (classified_path, pointprior.read(classified_path), tmp_path / "features.laz"):
        result = pointprior.refine(source, knowledge=knowledge_path, lock="ground")
        assert "ground" in result.report["classes"]
        assert result.scheme == pointprior.load_model("default").config.scheme


def test_refine_refuses_knowledge_for_another_scheme_than_the_recorded_one(classified_path):
    with pytest.raises(pointprior.InputError, match="another class scheme"):
        pointprior.refine(classified_path, knowledge="hessigheim")


def test_scheme_is_read_from_the_recorded_knowledge():
    provenance = {"knowledge": '[scheme]\nclasses = [{code = 2, name = "soil"}]'}
    assert get_recorded_scheme(provenance).get_name(2) == "soil"


@pytest.mark.parametrize("provenance", [{}, {"scheme": 3}, {"scheme": {"classes": [1]}}, {"knowledge": "= ="}])
def test_malformed_record_has_no_scheme(provenance):
    assert get_recorded_scheme(provenance) is None
