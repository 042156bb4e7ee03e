import numpy as np
import pytest

import pointprior
from pointprior.data.class_scheme import ClassScheme
from pointprior.training.datasets.manifest import read_manifest
from pointprior.training.recipe import Recipe
from support.environment import REPOSITORY_ROOT
from support.training import SMALL_SCHEDULE


def create_rows(random, row_count, *upper_bounds):
    columns = [random.integers(1, upper_bound, row_count) for upper_bound in upper_bounds]
    return np.column_stack([random.random((row_count, 3)) * 3, *columns])


def write_vaihingen(directory, random):
    offsets = np.array([497000, 5419000, 0, 0, 0, 0, -1])
    for name in ("Vaihingen3D_Traininig.pts", "Vaihingen3D_EVAL_WITH_REF.pts"):
        np.savetxt(directory / name, create_rows(random, 900, 255, 3, 3, 10) + offsets, "%.2f")


def write_hessigheim(directory, random):
    lidar_directory = directory / "Epoch_March2018" / "LiDAR"
    lidar_directory.mkdir(parents=True)
    names = ("red", "green", "blue", "Reflectance", "number_of_returns", "return_number", "classification")
    rows = create_rows(random, 900, 255, 255, 255, 30, 3, 3, 11)
    np.savetxt(lidar_directory / "Mar18_val.txt", rows, "%.3f", header="X Y Z " + " ".join(names), comments="//")
    cloud = pointprior.Cloud(rows[:, :3], dict(zip(names, rows[:, 3:].T, strict=True)))
    pointprior.write(cloud, lidar_directory / "Mar18_train.laz")


def write_s3dis(directory, random):
    for area in range(1, 7):
        for room in ("office_1", "hallway_6"):
            annotations = directory / f"Area_{area}" / room / "Annotations"
            annotations.mkdir(parents=True)
            for name in ("floor_1", "wall_2", "stairs_1"):
                rows = create_rows(random, 150, 255, 255, 255)
                np.savetxt(annotations / f"{name}.txt", rows, "%.3f", footer="1 2 3 185\x10187 9", comments="")


@pytest.mark.parametrize(
    ("layout", "recipe_name", "write_files"),
    [
        ("hessigheim", "hessigheim-real", write_hessigheim),
        ("vaihingen", "vaihingen", write_vaihingen),
        ("s3dis_areas", "s3dis", write_s3dis),
        ("s3dis_rooms", "s3dis", write_s3dis),
    ],
)
def test_benchmark_recipes_run_on_files_of_their_layout(layout, recipe_name, write_files, tmp_path, monkeypatch):
    write_files(tmp_path, np.random.default_rng(0))
    monkeypatch.setenv(layout.split("_")[0].upper(), str(tmp_path))
    recipe = Recipe.load(REPOSITORY_ROOT / "models" / "recipes" / f"{recipe_name}.toml")
    validation = [path.replace("val.laz", "val.txt") for path in recipe.data.validation]
    recipe = recipe.with_overrides(
        output=str(tmp_path / "m.safetensors"),
        data={"layout": layout, "validation": validation},
        network={"size": "compact"},
        training=SMALL_SCHEDULE | {"steps": 2},
    )
    result = pointprior.train(recipe)
    assert result.scores.counts.sum() == 900
    if recipe_name == "s3dis":
        assert result.model.config.codes == (1, 2, 12)


@pytest.mark.parametrize(
    "text",
    [
        "file\tsplit\tsite\tlabel_meaning\na.laz\ttrain\tnorth\t1=building|vegetation;2=ground\nb.laz\tvalidation\t\t\n",
        "Our tiles\r\n\r\nFile,Site,Label_Meaning\r\na.laz,north, 1 = Building | vegetation; 2=ground;\r\n,,\r\n",
        '\ufefffile;site;label_meaning\na.laz;north;"1=6|3|4|5;2=2"\n',
    ],
)
def test_manifest_is_read_as_users_save_it(text, tmp_path):
    (tmp_path / "manifest.csv").write_text(text, encoding="utf-8", newline="")
    rows = read_manifest(tmp_path / "manifest.csv", ClassScheme.load("asprs"))
    assert rows == [(tmp_path / "a.laz", "north", {1: (3, 4, 5, 6), 2: (2,)})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,site\na.laz,north\n", "no column named file"),
        ("file,label_meaning\na.laz,ground\n", "row of a.laz.*'ground'"),
        ("file,split\na.laz,test\n", "no row whose split is train"),
        ("file;label_meaning\na.laz;1=building;2=ground\n", "row of a.laz has 3 cells"),
    ],
)
def test_invalid_manifests(text, message, tmp_path):
    (tmp_path / "manifest.csv").write_text(text)
    with pytest.raises(pointprior.InputError, match=message):
        read_manifest(tmp_path / "manifest.csv", ClassScheme.load("asprs"))
