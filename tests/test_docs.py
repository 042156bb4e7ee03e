"""The manual's examples give the results that it describes, its links resolve, and its generated sections are current.

The examples of a page run in order, in a directory with the files that the manual refers to. Each such page has a
function, registered with `check_page`, that asserts their results.
"""

import json
import re
import runpy
import shlex
import sys
import tomllib
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
import rasterio
from scipy.spatial import KDTree

import pointprior
from pointprior.io.reading import read_provenance
from pointprior.io.registry import FORMATS
from pointprior.models.backbones.registry import BACKBONES
from pointprior.runtime.torch_threads import use_single_torch_thread
from pointprior.stages.registry import STAGES
from pointprior.training import rehearsal
from pointprior.training.recipe import Recipe
from support.clouds import get_probabilities, label_by_argmax
from support.environment import REPOSITORY_ROOT
from support.map_scenes import write_true_layers
from support.report_page import ReportPage
from support.training import SMALL_SCHEDULE

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
PAGES = {
    path.relative_to(REPOSITORY_ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [*sorted(REPOSITORY_ROOT.glob("*.md")), *sorted(DOCS_DIRECTORY.rglob("*.md"))]
}
CODE_BLOCK = re.compile(
    r"^ *```(?P<language>[^\n]*)\n(?P<code>.*?)^ *```\n(?:\nSaved as `(?P<name>.*?)`)?", re.S | re.M
)
RUNNABLE_LANGUAGES = ("sh", "python", "toml")
POINT_COUNT = 12_000
MIN_OVERALL_ACCURACY = 80
TRAINING_SCHEDULE = SMALL_SCHEDULE | {"steps": 30, "minutes": None}
ERROR_RADIUS = 4.0  # metres
GROUND = 2
BUILDING = 6
ROAD = 11
CUSTOM_CLASS = 64
PAGE_CHECKS = {}


@dataclass
class PageRun:
    truth: pointprior.Cloud
    outputs: list = field(default_factory=list)
    """The standard output of each command."""
    variables: dict = field(default_factory=dict)
    """The globals of the Python blocks."""

    def compute_accuracy(self, path):
        return 100 * np.mean(read_labels(path) == self.truth.labels)

    def assert_improves_on_the_classifier(self, path):
        assert self.compute_accuracy(path) > self.compute_accuracy("before.laz")


def check_page(name):
    def register_check(function):
        PAGE_CHECKS[name] = function
        return function

    return register_check


def read_labels(path):
    return pointprior.read(path).labels


def read_text(path):
    return Path(path).read_text(encoding="utf-8")


def list_examples(page_name):
    return [block for block in CODE_BLOCK.finditer(PAGES[page_name]) if block["language"] in RUNNABLE_LANGUAGES]


def write_tiles(cloud):
    Path("tiles").mkdir(exist_ok=True)
    for tile_index, indices in enumerate(np.array_split(np.argsort(cloud.xyz[:, 0]), 2)):
        pointprior.write(cloud.select(indices), f"tiles/{tile_index}.laz", overwrite=True)


def get_corrected_indices(truth):
    """Return every tenth building point."""
    return np.flatnonzero(truth.labels == BUILDING)[::10]


def mislabel_roof(truth):
    """Return `truth` with the building points around the highest one labelled as ground."""
    is_building = truth.labels == BUILDING
    highest_point = truth.xyz[is_building][truth.xyz[is_building, 2].argmax()]
    is_near = np.linalg.norm(truth.xyz - highest_point, axis=1) < ERROR_RADIUS
    return truth.with_attributes({"classification": np.where(is_building & is_near, GROUND, truth.labels)})


def load_toml_example(path):
    keys = tomllib.loads(read_text(path))
    if "data" in keys:
        Recipe.load(path)
    elif "classes" in keys:
        pointprior.ClassScheme.load(path)
    else:
        pointprior.load_knowledge(path)


@pytest.fixture(scope="module")
def scored_cloud():
    return pointprior.simulate(POINT_COUNT, seed=5, probabilities=True)


@pytest.fixture
def truth(scored_cloud, tmp_path, monkeypatch):
    """The cloud of tile.laz. The working directory has the other files that the examples read."""
    monkeypatch.chdir(tmp_path)
    cloud = scored_cloud.without_dimensions(name for name in scored_cloud.dimensions if name.startswith("prob_"))
    pointprior.write(cloud, "tile.laz")
    pointprior.write(scored_cloud, "scored.laz")
    write_tiles(cloud)
    np.savetxt("bare.xyz", np.column_stack([cloud.xyz, cloud["intensity"]])[:500], "%.3f")
    labels = label_by_argmax(scored_cloud).labels.copy()
    pointprior.write(cloud.with_attributes({"classification": labels}), "before.laz")
    labels[get_corrected_indices(cloud)] = BUILDING
    pointprior.write(cloud.with_attributes({"classification": labels}), "corrected.laz")
    pointprior.write(cloud, "edited.laz")
    pointprior.write(mislabel_roof(cloud), "delivery.laz")
    return cloud


@pytest.fixture(autouse=True)
def _shorten_training(monkeypatch):
    train = pointprior.train

    def train_briefly(recipe, **keywords):
        return train(recipe.with_overrides(training=TRAINING_SCHEDULE), **keywords)

    monkeypatch.setattr(pointprior, "train", train_briefly, raising=False)
    monkeypatch.setattr(rehearsal, "_MAX_SCENE_COUNT", 0)
    with use_single_torch_thread():  # on crops this small, torch's threads only wait for each other
        yield


@pytest.fixture
def import_example(monkeypatch):
    monkeypatch.syspath_prepend(DOCS_DIRECTORY / "examples")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # the site would copy __pycache__
    return import_module


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(DOCS_DIRECTORY / "generate_reference.py"))


@pytest.mark.parametrize("page_name", [name for name in PAGES if list_examples(name)])
def test_examples_give_the_described_results(page_name, truth, run_cli):
    assert page_name in PAGE_CHECKS, "register a function that checks this page's results"
    if page_name == "docs/training.md":  # fine-tuning needs something to learn: two classes that the model lacks
        labels = np.where(truth.labels == GROUND, ROAD, CUSTOM_CLASS).astype(np.uint8)
        write_tiles(truth.with_attributes({"classification": labels}))
    if page_name == "docs/map_layers.md":
        write_true_layers(truth)
    run = PageRun(truth)
    for block in list_examples(page_name):
        if block["language"] == "python":
            exec(dedent(block["code"]), run.variables)
        elif block["language"] == "toml":
            path = Path(block["name"] or "example.toml")
            path.write_text(block["code"], encoding="utf-8")
            load_toml_example(path)
        else:
            for line in block["code"].replace("\\\n", "").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert program == "pointprior", f"fence `{line}` as console"
                exit_code, output, errors = run_cli(*arguments)
                assert exit_code == 0, (line, errors)
                run.outputs.append(output)
    PAGE_CHECKS[page_name](run)


@check_page("README.md")
def check_readme(run):
    result = pointprior.read("out.laz")
    accuracy = run.compute_accuracy("out.laz")
    assert accuracy > MIN_OVERALL_ACCURACY
    assert ReportPage(Path("report.html")).find_number("Overall accuracy") == pytest.approx(accuracy, abs=0.01)
    assert result.dimensions == pointprior.read("tile.laz").dimensions
    assert np.array_equal(result["intensity"], run.truth["intensity"])
    run.assert_improves_on_the_classifier("refined.laz")


@check_page("docs/commands/classify.md")
def check_classify(run):
    assert run.compute_accuracy("out.laz") > MIN_OVERALL_ACCURACY
    _, probabilities = get_probabilities(pointprior.read("raw.laz"))
    assert np.allclose(probabilities.sum(1), 1, atol=1e-3)
    client = pointprior.read("client.laz")
    assert (client.labels[run.truth.labels == GROUND] == GROUND).all()
    assert set(client.labels) & {3, 4, 5} == {5}
    assert np.array_equal(client["changed"], client.labels != run.truth.labels)
    assert (client["confidence"][run.truth.labels == GROUND] == 1).all()


@check_page("docs/commands/refine.md")
def check_refine(run):
    run.assert_improves_on_the_classifier("refined.laz")
    run.assert_improves_on_the_classifier("with-rules.laz")
    assert run.compute_accuracy("from-labels.laz") > 95
    assert np.mean(read_labels("two-steps.laz") == pointprior.classify("tile.laz").labels) > 0.99


@check_page("docs/commands/features.md")
def check_features(run):
    features = pointprior.read("features.laz")
    assert np.median(np.abs(features["relative_elevation"][run.truth.labels == GROUND])) < 0.1
    added_names = set(pointprior.read("shapes.laz").dimensions) - set(pointprior.read("tile.laz").dimensions)
    assert added_names == {"planarity_50cm", "planarity_200cm", "roughness_50cm", "roughness_200cm"}


@check_page("docs/commands/spread.md")
def check_spread(run):
    is_changed = read_labels("spread.laz") != read_labels("before.laz")
    assert np.array_equal(pointprior.read("spread.laz")["locked"], is_changed)
    assert run.compute_accuracy("spread.laz") > run.compute_accuracy("corrected.laz")


@check_page("docs/commands/evaluate.md")
def check_evaluate(run):
    accuracy = run.compute_accuracy("refined.laz")
    assert json.loads(run.outputs[2])["overall_accuracy"] == pytest.approx(accuracy)
    assert f"from {run.compute_accuracy('before.laz'):.2f}" in read_text("report.html")
    changed_count = np.sum(read_labels("refined.laz") != read_labels("before.laz"))
    assert f"{changed_count:,}" in read_text("changes.html")


@check_page("docs/commands/fit.md")
def check_fit(run):
    assert pointprior.load_knowledge("survey.toml").scheme.get_name(BUILDING) == "building"
    run.assert_improves_on_the_classifier("fitted.laz")


@check_page("docs/commands/sweep.md")
def check_sweep(run):
    assert {10, 100} <= {row["strength"] for row in json.loads(run.outputs[0])}
    assert Path("sweep.png").read_bytes().startswith(b"\x89PNG")


@check_page("docs/commands/simulate.md")
def check_simulate(run):
    scene = pointprior.read("scene.laz")
    assert len(scene) == 20_000
    assert "prob_2" in scene
    assert 14 in read_labels("corridor.laz")


@check_page("docs/commands/train.md")
def check_train(run):
    assert set(pointprior.load_model("new.safetensors").config.codes) == set(run.truth.labels)
    assert Path("new.card.md").is_file()
    assert Path("new.curves.png").is_file()


@check_page("docs/commands/models.md")
def check_models(run):
    listing, card, knowledge, scheme = run.outputs
    config = pointprior.load_model("default").config
    assert "hessigheim-rules" in listing
    assert config.card.splitlines()[0] in card
    assert tomllib.loads(knowledge) == tomllib.loads(config.knowledge)
    assert pointprior.ClassScheme.from_mapping(tomllib.loads(scheme)) == pointprior.ClassScheme.load("asprs")


@check_page("docs/commands/pipeline.md")
def check_pipeline(run):
    _, python_filter, _ = json.loads(read_text("mine.json"))
    assert {"confidence=float", "prob_2=float"} <= set(python_filter["add_dimension"])


@check_page("docs/commands/doctor.md")
def check_doctor(run):
    assert re.search(r"self-test\W+passed", run.outputs[0])


@check_page("docs/commands/terrain.md")
def check_terrain(run):
    ground_xyz = run.truth.xyz[run.truth.labels == GROUND]
    with rasterio.open("dtm.tif") as dtm, rasterio.open("chm.tif") as chm, rasterio.open("dsm.tif") as dsm:
        assert dtm.res == (0.5, 0.5)
        elevations = np.concatenate(list(dtm.sample(ground_xyz[::20, :2])))
        assert np.median(np.abs(elevations - ground_xyz[::20, 2])) < 0.1
        assert chm.read(1, masked=True).min() >= 0
        assert dsm.read(1, masked=True).max() == pytest.approx(run.truth.xyz[:, 2].max(), abs=0.01)


@check_page("docs/audit.md")
def check_audit(run):
    assert run.compute_accuracy("audited.laz") > run.compute_accuracy("delivery.laz")
    finding = run.variables["result"].findings[0]
    assert (finding["old_code"], finding["proposed_code"]) == (GROUND, BUILDING)


@check_page("docs/objects.md")
def check_objects(run):
    result = pointprior.read("spread.laz")
    assert np.array_equal(result["locked"], result.labels != read_labels("classified.laz"))
    assert np.array_equal(read_labels("frozen.laz") == GROUND, read_labels("delivery.laz") == GROUND)


@check_page("docs/api.md")
def check_api(run):
    assert run.variables["scores"].overall_accuracy == pytest.approx(run.compute_accuracy("out.laz"))
    is_roof = run.variables["is_roof"]
    assert np.mean(run.variables["logits"].argmax(1) == is_roof) < 0.95
    assert np.mean(run.variables["labels"] == np.where(is_roof, BUILDING, GROUND)) > 0.99


@check_page("docs/files.md")
def check_files(run):
    labels = read_labels("out.ply")
    assert run.compute_accuracy("out.ply") > MIN_OVERALL_ACCURACY
    assert np.array_equal(np.bincount(read_labels("out.copc.laz")), np.bincount(labels))
    assert read_provenance("out.ply")["model"]["name"] == "default"
    assert np.array_equal(np.loadtxt("out.xyz", comments="//")[:, :4], np.loadtxt("bare.xyz"))


@check_page("docs/map_layers.md")
def check_map_layers(run):
    assert run.compute_accuracy("out.laz") > MIN_OVERALL_ACCURACY
    assert set(read_provenance("out.laz")["map_layers"]) == {"buildings", "dtm"}
    run.assert_improves_on_the_classifier("refined.laz")
    run.assert_improves_on_the_classifier("ruled.laz")


@check_page("docs/knowledge.md")
def check_knowledge(run):
    run.assert_improves_on_the_classifier("refined.laz")


@check_page("docs/schemes.md")
def check_schemes(run):
    assert re.search(r"\bsoil\b", run.outputs[0])
    assert (read_labels("refined.laz")[run.truth.labels == BUILDING] == BUILDING).all()


@check_page("docs/model-files.md")
def check_model_files(run):
    for key in type(run.variables["model"].config).model_fields:
        assert f"| `{key}` |" in PAGES["docs/model-files.md"]


@check_page("docs/recipes.md")
def check_recipes(run):
    config = pointprior.load_model("town.safetensors").config
    assert config.backbone.name == "pointtransformer"
    assert set(config.codes) & {3, 4, 5} == {5}
    assert config.rules


@check_page("docs/training.md")
def check_training(run):
    inherited_codes = pointprior.load_model("default").config.codes
    assert set(pointprior.load_model("mine.safetensors").config.codes) == {*inherited_codes, ROAD, CUSTOM_CLASS}
    assert np.mean(read_labels("out.laz")[run.truth.labels == GROUND] == ROAD) > 0.5
    assert "road" in run.outputs[2]


@check_page("docs/surveys.md")
def check_surveys(run):
    assert run.compute_accuracy("out.laz") > MIN_OVERALL_ACCURACY
    assert pointprior.evaluate("classified", "tiles").overall_accuracy > MIN_OVERALL_ACCURACY
    assert json.loads(read_text("classified/.pointprior/summary.json"))["done"] == 2


def test_batch_example_merges_the_vegetation_classes(truth, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["batch.py", "tiles", "out"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(DOCS_DIRECTORY / "examples" / "batch.py"))
    assert {*read_labels("out/0.laz"), *read_labels("out/1.laz")} & {GROUND, 3, 4, 5} == {GROUND, 5}


def test_example_stage_matches_a_reference_when_tiled(truth, import_example, run_cli, monkeypatch):
    monkeypatch.setitem(STAGES, "isolated", import_example("isolated_stage").IsolatedStage)
    assert run_cli("isolated", "tile.laz", "flagged.laz", "--max-neighbours", 2, "--tile-points", 3000)[0] == 0
    neighbour_counts = KDTree(truth.xyz).query_ball_point(truth.xyz, 1.0, return_length=True) - 1
    is_isolated = pointprior.read("flagged.laz")["isolated"]
    assert is_isolated.any()
    assert np.array_equal(is_isolated, neighbour_counts <= 2)
    assert "isolated=uint8" in run_cli("pipeline", "isolated")[1]


def test_example_format_round_trips(truth, import_example, monkeypatch):
    monkeypatch.setitem(FORMATS, "npy", import_example("npy_format").FORMAT)
    pointprior.write(truth, "tile.npy")
    pointprior.features("tile.npy", "features.npy", features="planarity")
    rows = np.load("features.npy")
    assert np.array_equal(rows["x"], truth.xyz[:, 0])
    assert np.array_equal(rows["classification"], truth.labels)
    assert np.array_equal(rows["planarity"], pointprior.features(truth, features="planarity").cloud["planarity"])


@pytest.mark.usefixtures("import_example")
def test_example_backbone_learns(truth, run_cli, monkeypatch):
    monkeypatch.setitem(BACKBONES, "edgeconv", "edgeconv_backbone:EdgeConvNet")
    assert run_cli("train", "tiles", "--output", "edge.safetensors", "--network", "edgeconv")[0] == 0
    labels = pointprior.classify(truth, model="edge.safetensors").labels
    assert np.mean(labels == truth.labels) > np.bincount(truth.labels).max() / len(truth)


def test_every_check_has_a_page_with_examples():
    assert [name for name in PAGE_CHECKS if not list_examples(name)] == []


def test_generated_sections_are_current(generator):
    stale_pages = [name for name, text in PAGES.items() if generator["render_page"](text) != text]
    assert stale_pages == [], "run python docs/generate_reference.py"


def test_every_command_has_a_page_with_an_example_and_its_options(generator):
    for name in generator["get_commands"]():
        text = PAGES[f"docs/commands/{name}.md"]
        introduction, marker, _ = text.partition(f"<!-- generated: command {name} -->")
        assert marker, name
        assert f"pointprior {name}" in introduction


def test_console_examples_use_existing_commands_and_options(generator):
    commands = generator["get_commands"]()
    for page_name, text in PAGES.items():
        for name, arguments in re.findall(r"^\$ pointprior (\w+)(.*)", text, re.M):
            if page_name == "docs/extending/stage.md":
                continue
            flags = {flag for option in commands[name].params for flag in (*option.opts, *option.secondary_opts)}
            assert set(re.findall(r" (--[\w-]+)", arguments)) <= flags, (page_name, name)


def test_navigation_lists_every_page():
    listed_pages = re.findall(r'"([^"]+\.md)"', read_text(REPOSITORY_ROOT / "zensical.toml"))
    assert sorted(f"docs/{name}" for name in listed_pages) == sorted(name for name in PAGES if name.startswith("docs/"))


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", read_text(path)), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_links_resolve():
    broken_links = []
    for page_name, text in PAGES.items():
        page = REPOSITORY_ROOT / page_name
        for target, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", CODE_BLOCK.sub("", text)):
            path = page.parent / target if target else page
            if not path.exists() or (anchor and anchor not in list_anchors(path)):
                broken_links.append((page_name, target, anchor))
    assert broken_links == []
