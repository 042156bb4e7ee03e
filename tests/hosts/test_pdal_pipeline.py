import pytest

import pointprior
from pointprior.hosts.pdal_pipeline import build_pipeline
from pointprior.stages.registry import STAGES
from support.environment import REPOSITORY_ROOT


@pytest.mark.parametrize("stage_name", STAGES)
def test_shipped_pipeline_equals_generated_pipeline(stage_name, run_cli):
    _, stdout, _ = run_cli("pipeline", stage_name)
    assert stdout == (REPOSITORY_ROOT / "pdal_filters" / f"{stage_name}.json").read_text()


def test_pipeline_declares_the_stages_output_dimensions():
    _, stage, _ = build_pipeline("refine", {"extras": "entropy,changed", "probabilities": True, "codes": "2,6"})
    expected = ["Classification=uint8", "entropy=float", "changed=uint8", "prob_2=float", "prob_6=float"]
    assert stage["add_dimension"] == expected


def test_probabilities_of_unknown_classes_are_refused():
    with pytest.raises(pointprior.InputError, match="codes=1,2,6"):
        build_pipeline("refine", {"probabilities": True})


def test_input_files_get_absolute_paths_and_presets_keep_their_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "knowledge.toml").write_text("format = 1")
    _, stage, _ = build_pipeline("refine", {"knowledge": "knowledge.toml", "scheme": "asprs"})
    assert stage["pdalargs"] == {"knowledge": str(tmp_path.resolve() / "knowledge.toml"), "scheme": "asprs"}
