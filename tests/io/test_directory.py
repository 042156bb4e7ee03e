import logging
import sys
from pathlib import Path

import pytest

from pointprior.io.directory import expand_paths, get_output_name, list_directory
from pointprior.runtime.errors import InputError


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def test_subdirectories_are_listed_with_relative_paths(tmp_path):
    create_files(tmp_path, "b.LAZ", "2023/a.laz", "2023/north/a.ply", "._b.LAZ", ".pointprior/c.laz", "output/b.laz")
    listing = list_directory(tmp_path, exclude=tmp_path / "output")
    assert listing.files == [Path("2023/a.laz"), Path("2023/north/a.ply"), Path("b.LAZ")]
    assert listing.notes == []


def test_qgis_index_is_not_a_second_tile(tmp_path):
    create_files(tmp_path, "a.laz", "a.copc.laz", "b.1.las", "b.1.copc.laz", "c.copc.laz", "other/a.copc.laz")
    listing = list_directory(tmp_path)
    assert listing.files == [Path("a.laz"), Path("b.1.las"), Path("c.copc.laz"), Path("other/a.copc.laz")]
    assert "a.copc.laz, b.1.copc.laz" in listing.notes[0]


def test_skipped_files_are_named(tmp_path, caplog):
    create_files(tmp_path, "a.laz", "tables/b.csv", "c.zip", "d.pcd", "photo.jpg")
    with caplog.at_level(logging.WARNING):
        assert expand_paths([tmp_path, "e.las"]) == [tmp_path / "a.laz", Path("e.las")]
    assert all(name in caplog.text for name in ("b.csv", "c.zip", "d.pcd"))
    assert "photo.jpg" not in caplog.text


def test_text_tables_count_without_other_clouds(tmp_path):
    create_files(tmp_path, "a.xyz", "more/b.csv")
    assert list_directory(tmp_path).files == [Path("a.xyz"), Path("more/b.csv")]


def test_directory_without_clouds_is_refused(tmp_path):
    create_files(tmp_path, "tiles.zip")
    with pytest.raises(InputError, match=r"holds no point clouds.*tiles\.zip"):
        list_directory(tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_linked_directory_is_listed_once(tmp_path):
    create_files(tmp_path, "survey/tiles/a.laz", "archive/b.laz")
    (tmp_path / "survey" / "archive").symlink_to(tmp_path / "archive")
    (tmp_path / "survey" / "tiles" / "parent").symlink_to(tmp_path / "survey")
    listing = list_directory(tmp_path / "survey")
    assert listing.files == [Path("archive/b.laz"), Path("tiles/a.laz")]
    assert "parent" in listing.notes[0]


@pytest.mark.parametrize(("name", "expected"), [("a.COPC.laz", "a.laz"), ("a.1.e57", "a.1.laz"), ("a.csv", "a.csv")])
def test_output_name_has_a_writable_format_that_keeps_the_order(name, expected):
    assert get_output_name(Path("survey") / name) == expected
