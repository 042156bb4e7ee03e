import json
import subprocess
import sys

import numpy as np
import pytest

import pointprior
from pointprior.execution.manifest import BatchManifest
from pointprior.runtime.atomic_file import create_temporary_path, open_atomic_output
from support.clouds import clear_labels
from support.surveys import get_statuses, read_directory, split_into_strips, wait_until, write_clouds, write_strips


@pytest.fixture(scope="module")
def small_cloud():
    return clear_labels(pointprior.simulate(5000, seed=5, probabilities=True))


def test_directory_agrees_with_the_merged_cloud_and_resumes(unlabelled_cloud, run_cli, tmp_path):
    west, east = split_into_strips(unlabelled_cloud, 2)
    clouds = {"west.laz": unlabelled_cloud.select(west), "EAST.LAZ": unlabelled_cloud.select(east)}
    source = write_clouds(tmp_path / "in", clouds)
    output = tmp_path / "out"
    (source / "broken.laz").write_text("not a cloud")
    exit_code, stdout, stderr = run_cli("refine", source, output, "--json")
    assert (exit_code, json.loads(stdout)["done"]) == (1, 2)
    assert "broken.laz" in stderr
    expected = pointprior.refine(unlabelled_cloud).labels
    assert np.mean(pointprior.read(output / "west.laz").labels == expected[west]) >= 0.999

    (source / "broken.laz").unlink()
    (output / "west.laz").unlink()
    assert get_statuses(pointprior.batch("refine", source, output)) == ["skipped", "done"]
    assert get_statuses(pointprior.batch("refine", source, output, strength=5)) == ["failed", "failed"]
    assert get_statuses(pointprior.batch("refine", source, output, strength=5, overwrite=True)) == ["done", "done"]
    assert pointprior.evaluate(output, output).counts.sum() == len(unlabelled_cloud)


def test_killed_batch_resumes(tmp_path):
    source = write_strips(tmp_path / "in", clear_labels(pointprior.simulate(60_000, seed=3)), 6)
    output = tmp_path / "out"
    assert not pointprior.batch("classify", source, tmp_path / "expected").failed
    with subprocess.Popen([sys.executable, "-m", "pointprior", "classify", source, output]) as process:
        try:
            wait_until((output / "1.laz").exists, process)
        finally:
            process.kill()
    create_temporary_path(output / "5.laz").write_bytes(b"half")
    modification_time = (output / "0.laz").stat().st_mtime_ns
    statuses = get_statuses(pointprior.batch("classify", source, output))
    assert (statuses[0], statuses[-1]) == ("skipped", "done")
    assert (output / "0.laz").stat().st_mtime_ns == modification_time
    assert read_directory(output) == read_directory(tmp_path / "expected")
    summary = json.loads((output / ".pointprior" / "summary.json").read_text())
    assert all(tile["points"] == 10_000 and tile["seconds"] for tile in summary["tiles"])


def test_changed_input_invalidates_only_itself_and_its_neighbours(tmp_path):
    cloud = clear_labels(pointprior.simulate(90_000, seed=5, probabilities=True))
    source = write_strips(tmp_path / "in", cloud, 5)
    pointprior.batch("refine", source, tmp_path / "out")
    pointprior.write(pointprior.read(source / "0.laz").select(slice(100, None)), source / "0.laz", overwrite=True)
    for overwrite, status in ((False, "failed"), (True, "done")):
        result = pointprior.batch("refine", source, tmp_path / "out", overwrite=overwrite)
        assert get_statuses(result) == [status] * 2 + ["skipped"] * 3


def test_second_batch_in_one_output_directory_is_refused(tile_path, tmp_path):
    manifest = BatchManifest(tmp_path)
    with manifest.lock(manifest.create_token()), pytest.raises(pointprior.OutputError, match="another run"):
        pointprior.batch("refine", [tile_path], tmp_path)


def test_batch_keeps_the_temporary_file_of_a_concurrent_run(small_cloud, tmp_path):
    source = write_clouds(tmp_path / "in", {"a.laz": small_cloud})
    (tmp_path / "out").mkdir()
    with open_atomic_output(tmp_path / "out" / "single.laz", overwrite=False) as stream:
        stream.write(b"concurrent")
        assert get_statuses(pointprior.batch("refine", source, tmp_path / "out")) == ["done"]
    assert (tmp_path / "out" / "single.laz").read_bytes() == b"concurrent"


def test_batch_keeps_an_output_that_appears_during_the_run(small_cloud, tmp_path):
    source = write_clouds(tmp_path / "in", {"a.laz": small_cloud})

    def create_output(step, fraction):
        if step == "tiles":
            (tmp_path / "out" / "a.laz").write_text("concurrent")

    assert get_statuses(pointprior.batch("refine", source, tmp_path / "out", progress=create_output)) == ["failed"]
    assert get_statuses(pointprior.batch("refine", source, tmp_path / "out")) == ["failed"]
    assert (tmp_path / "out" / "a.laz").read_text() == "concurrent"


def test_subdirectories_are_mirrored_and_nested_outputs_are_no_inputs(small_cloud, tmp_path):
    names = ["2021/a.laz", "2024/north/a.laz", "a.laz"]
    write_clouds(tmp_path, dict.fromkeys(names, small_cloud))
    output = tmp_path / "refined"
    for status in ("done", "skipped"):
        assert get_statuses(pointprior.batch("refine", tmp_path, output)) == [status] * 3
    assert sorted(path.relative_to(output).as_posix() for path in output.rglob("*.laz")) == names


def test_copc_index_beside_its_source_is_named_and_not_processed(small_cloud, tmp_path):
    source = write_clouds(tmp_path / "in", dict.fromkeys(["a.laz", "a.copc.laz"], small_cloud))
    result = pointprior.batch("refine", source, tmp_path / "out")
    assert get_statuses(result) == ["done"]
    assert any("a.copc.laz" in note for note in result.to_dict()["notes"])


@pytest.mark.parametrize("output_name", ["in", "in/in", "."])
def test_batch_never_replaces_an_input(output_name, small_cloud, tmp_path):
    source = write_clouds(tmp_path / "in", dict.fromkeys(["a.laz", "in/a.laz"], small_cloud))
    with pytest.raises(pointprior.OutputError, match="input"):
        pointprior.batch("refine", source, tmp_path / output_name, overwrite=True)


def test_empty_file_and_file_without_scores_do_not_affect_the_rest(small_cloud, tmp_path):
    clouds = {"a.laz": pointprior.Cloud(small_cloud.xyz), "b.laz": small_cloud, "c.laz": small_cloud.select(slice(0))}
    result = pointprior.batch("refine", write_clouds(tmp_path / "in", clouds), tmp_path / "out")
    assert get_statuses(result) == ["failed", "done", "done"]
    assert "no labels" in result.failed[0]["error"]


@pytest.mark.parametrize("options", [{"lock": "ground"}, {"scores": np.ones((5, 2)), "codes": [2, 6]}])
def test_invalid_option_fails_the_batch_and_not_each_file(options, small_cloud, tmp_path):
    with pytest.raises(pointprior.InputError, match=r"ground|scores"):
        pointprior.batch("refine", write_strips(tmp_path / "in", small_cloud, 2), tmp_path / "out", **options)


def test_stray_point_does_not_make_distant_files_adjacent(tmp_path):
    cloud = clear_labels(pointprior.simulate(60_000, seed=5, probabilities=True))
    strips = [cloud.select(strip) for strip in split_into_strips(cloud, 4)]
    xyz = strips[0].xyz.copy()
    xyz[0, :2] += 5000
    strips[0] = pointprior.Cloud(xyz, {name: strips[0][name] for name in strips[0].dimensions})
    source = write_clouds(tmp_path / "in", {f"{index}.laz": strip for index, strip in enumerate(strips)})
    assert pointprior.batch("refine", source, tmp_path / "out").notes == []
    pointprior.write(strips[3].select(slice(100, None)), source / "3.laz", overwrite=True)
    result = pointprior.batch("refine", source, tmp_path / "out", overwrite=True)
    assert get_statuses(result) == ["skipped", "skipped", "done", "done"]
