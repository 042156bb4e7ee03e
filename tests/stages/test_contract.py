"""What every entry of STAGES must satisfy."""

import json
import pickle
from dataclasses import FrozenInstanceError, dataclass

import numpy as np
import pytest

import pointprior
from pointprior.execution.executor import execute_stage, summarize_cloud
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.runtime.options import describe_options
from pointprior.runtime.progress import Progress
from pointprior.stages.base import CloudSchema, PreparedStage, Stage, Tile, TileRequirements, TileResult
from pointprior.stages.options import TileOptions
from pointprior.stages.provenance import create_provenance
from pointprior.stages.registry import STAGES, create_stage
from support.surveys import split_into_strips, write_strips


class PeakOptions(TileOptions):
    min_height: float = 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class PreparedPeakStage(PreparedStage):
    min_z: float

    def process_tile(self, tile, progress):
        xyz = tile.cloud.xyz[tile.core_indices]
        peak_mask = xyz[:, 2] >= self.min_z
        findings = tuple({"position": position} for position in xyz[peak_mask].tolist())
        return TileResult({"peak": peak_mask.astype(np.uint8)}, {"peaks": len(findings)}, findings=findings)


class PeakStage(Stage[PeakOptions]):
    """A stage as a contributor would add one: it estimates from the summary, and returns findings."""

    name = "peaks"
    description = "Mark the highest points."
    options_model = PeakOptions

    def get_input_dimensions(self, schema):
        return []

    def get_output_dimensions(self, schema):
        return {"peak": np.dtype(np.uint8)}

    def prepare(self, summary):
        scheme = self.get_scheme(summary.schema)
        return PreparedPeakStage(
            requirements=TileRequirements(2.0, 2.0, False, 100),
            provenance=create_provenance(self.name, self.options, scheme),
            statistics=summary.compute_statistics(),
            scheme=scheme,
            output_dimensions=self.get_output_dimensions(summary.schema),
            min_z=summary.bounds[1, 2] - self.options.min_height,
        )


@pytest.fixture(autouse=True)
def _register_peak_stage(monkeypatch):
    monkeypatch.setitem(STAGES, PeakStage.name, PeakStage)


@pytest.fixture(params=[*STAGES, PeakStage.name])
def stage(request, _register_peak_stage):
    return create_stage(request.param, {})


@pytest.fixture
def cloud(request, simulated_truth, unlabelled_cloud):
    needs_labels = "stage" in request.fixturenames and request.getfixturevalue("stage").name == "audit"
    whole_cloud = simulated_truth if needs_labels else unlabelled_cloud
    return whole_cloud.select(split_into_strips(whole_cloud, 6)[2])


def test_stage_is_described(stage):
    assert STAGES[stage.name] is type(stage)
    assert stage.description.endswith(".")
    assert {"tile_points", "memory", "units"} <= {option.name for option in describe_options(stage.options_model)}


def test_output_is_as_declared_and_the_rest_is_unchanged(stage, cloud):
    schema = CloudSchema.from_cloud(cloud)
    declared = stage.get_output_dimensions(schema)
    result = execute_stage(stage, cloud)
    assert set(stage.get_input_dimensions(schema)) <= set(cloud.dimensions)
    assert declared == result.output_dimensions == {name: result.cloud[name].dtype for name in declared}
    assert set(result.cloud.dimensions) == set(cloud.dimensions) - set(result.dropped_dimensions) | set(declared)
    assert np.array_equal(result.cloud.xyz, cloud.xyz)
    for name in set(result.cloud.dimensions) - set(declared):
        assert np.array_equal(result.cloud[name], cloud[name])
    if "classification" in declared:
        assert set(result.labels.tolist()) <= {
            *stage.get_output_codes(schema),
            *cloud.labels[cloud.labels > 0].tolist(),
        }
    assert json.loads(json.dumps(result.report))["points"] == len(cloud)
    assert json.loads(json.dumps(result.provenance))["command"] == stage.name


def test_file_memory_and_api_agree(stage, cloud, tmp_path):
    pointprior.write(cloud, tmp_path / "in.laz")
    in_memory = execute_stage(stage, tmp_path / "in.laz")
    streamed = getattr(pointprior, stage.name)(tmp_path / "in.laz", tmp_path / "out.laz")
    for name in in_memory.output_dimensions:
        assert np.array_equal(streamed.cloud[name], in_memory.cloud[name], equal_nan=True)


def test_prepared_stage_is_frozen_and_survives_pickling(stage, cloud):
    prepared = pickle.loads(pickle.dumps(stage)).prepare(summarize_cloud(stage, cloud))
    with pytest.raises(FrozenInstanceError):
        prepared.warnings = ()
    assert 0 <= prepared.requirements.full_density_buffer <= prepared.requirements.buffer
    indexed = FeatureCloud(cloud, prepared.statistics, prepared.scheme.get_role_codes("noise"))
    restored = pickle.loads(pickle.dumps(prepared))
    result = restored.process_tile(Tile(indexed, indexed.tree_indices[::2]), Progress())
    expected = execute_stage(stage, cloud).cloud
    for name, values in result.dimensions.items():
        assert np.array_equal(values, expected[name][::2], equal_nan=True)


@pytest.mark.parametrize("point_count", [0, 1, 2])
def test_tiny_clouds(stage, cloud, point_count):
    result = execute_stage(stage, cloud.select(slice(point_count)))
    assert [len(result.cloud[name]) for name in result.output_dimensions] == [point_count] * len(
        result.output_dimensions
    )


def test_cancelled_run_writes_nothing(stage, cloud, tmp_path):
    with pytest.raises(pointprior.Cancelled):
        execute_stage(stage, cloud, tmp_path / "out.laz", progress=lambda step, fraction: step != "writing")
    assert not list(tmp_path.iterdir())


def test_output_never_replaces_the_input(stage, cloud, tmp_path):
    path = tmp_path / "in.laz"
    pointprior.write(cloud, path)
    content = path.read_bytes()
    with pytest.raises(pointprior.OutputError, match="is the input"):
        execute_stage(stage, path, path, overwrite=True)
    assert path.read_bytes() == content


def test_findings_are_reported_once_by_tiles_and_batches(cloud, tmp_path):
    directory = write_strips(tmp_path / "in", cloud, 1)
    expected = pointprior.peaks(cloud, min_height=3).findings
    tiled = pointprior.peaks(cloud, min_height=3, tile_points=1000)
    assert tiled.report["tiles"] > 1
    assert tiled.report["peaks"] == len(expected) > 1
    assert sorted(map(str, tiled.findings)) == sorted(map(str, expected))
    for status in ("done", "skipped"):
        (report,) = pointprior.batch("peaks", directory, tmp_path / "out", min_height=3).tiles
        assert (report["status"], len(report["findings"])) == (status, len(expected))
