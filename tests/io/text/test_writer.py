import laspy
import numpy as np
import pytest

import pointprior
from pointprior.io.options import ReadOptions
from pointprior.io.reading import get_output_read_options, read_cloud
from pointprior.io.writing import write_cloud
from pointprior.runtime.errors import OutputError
from support.las_files import read_pdal_statistics

LABELS = {"classification": np.array([2, 6], np.uint8)}
IDENTIFIER_TABLE = "id;x;y;z;Höhe;Hühe;serial\n007;1,50;2;3;4;5;9007199254740993123\n012;4;5;6;7;8;1\n"


def read_table(directory, name, text):
    (directory / name).write_text(text, encoding="utf-8")
    return read_cloud(directory / name)


def test_only_the_labels_change(tmp_path):
    text = b'# H\xf6he\r\nid;x;y;z;note;class\r\nA1;1,50;2;3;"a;b";2\r\n\r\nA2;4;5;6,0;=1+1;6\r\n# end\r\n'
    (tmp_path / "in.csv").write_bytes(text)
    pointprior.refine(tmp_path / "in.csv", tmp_path / "out.csv", class_map="6=9", strength=0)
    assert (tmp_path / "out.csv").read_bytes() == text.replace(b"1;6", b"1;9")
    write_cloud(read_cloud(tmp_path / "in.csv").select(slice(1, 2)), tmp_path / "part.csv")
    assert (tmp_path / "part.csv").read_text() == 'x,y,z,id,note,classification\n4,5,6,"A2","\'=1+1",6\n'


def test_added_name_is_quoted_like_the_header(tmp_path):
    cloud = read_table(tmp_path, "in.csv", '"X","Y","Z"\n1,2,3\n4,5,6\n')
    write_cloud(cloud.with_attributes(LABELS), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == '"X","Y","Z","classification"\n1,2,3,2\n4,5,6,6\n'


def test_conversion_to_another_table_keeps_names_and_cells(tmp_path):
    write_cloud(read_table(tmp_path, "in.csv", IDENTIFIER_TABLE), tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text(encoding="utf-8") == IDENTIFIER_TABLE.replace(";", "\t").replace(",", ".")


def test_conversion_to_a_binary_format_keeps_every_column_exactly(tmp_path):
    cloud = read_table(tmp_path, "in.csv", IDENTIFIER_TABLE)
    write_cloud(cloud, tmp_path / "out.las")
    output = laspy.read(tmp_path / "out.las")
    assert [output[name][0].item() for name in ("id", "Höhe", "Hühe", "serial")] == [7, 4, 5, 9007199254740993123]
    with pytest.raises(OutputError, match="9007199254740993123 of 'serial'"):
        write_cloud(cloud, tmp_path / "out.ply")


@pytest.mark.parametrize("name", ["out.ply", "out.txt"])
def test_names_that_sanitize_alike_stay_distinct(name, tmp_path):
    cloud = read_table(tmp_path, "in.csv", "x,y,z,振幅,幅度,a-b,a+b\n1,2,3,4,5,6,7\n")
    write_cloud(cloud.select(slice(None)), tmp_path / name)
    output = read_cloud(tmp_path / name)
    assert [output[dimension][0] for dimension in output.dimensions] == [4, 5, 6, 7]


@pytest.mark.parametrize("header", ["", "a,b,c,d,e\n", "id,x,y,z,prob_2\n"])
def test_output_of_a_table_with_named_columns_is_read_as_written(header, tmp_path):
    (tmp_path / "in.csv").write_text(f"{header}9,1,2,3,0.5\n9,4,5,6,0.5\n")
    options = ReadOptions(columns=("_", "y", "x", "z", "prob_2"))
    cloud = read_cloud(tmp_path / "in.csv", options)
    for edited in (cloud, cloud.with_attributes(LABELS), cloud.without_dimensions(["prob_2"]).with_attributes(LABELS)):
        write_cloud(edited, tmp_path / "out.csv", overwrite=True)
        output = read_cloud(
            tmp_path / "out.csv", get_output_read_options(tmp_path / "in.csv", tmp_path / "out.csv", options)
        )
        assert output.xyz.tolist() == [[2, 1, 3], [5, 4, 6]]
        assert output.dimensions == edited.dimensions


def test_labelled_pts_is_read_by_pdal(tmp_path, pdal_program):
    cloud = read_table(tmp_path, "in.pts", "2\n1 2 3 -100 10 20 30\n4 5 6 100 10 20 50\n")
    path = tmp_path / "out.pts"
    write_cloud(cloud.with_attributes(LABELS), path)
    edits = {"classification": np.array([3, 4], np.uint8), "confidence": np.array([0.5, 1])}
    write_cloud(read_cloud(path).with_attributes(edits), path, overwrite=True)
    output = read_cloud(path)
    assert output.labels.tolist() == [3, 4]
    assert output["intensity"].tolist() == [1948, 2148]
    assert path.read_text().count("//") == 1
    statistics = read_pdal_statistics(pdal_program, path)["Blue"]
    assert (statistics["count"], statistics["average"]) == (2, 40)


def test_pts_is_not_written_from_another_format(tmp_path):
    with pytest.raises(OutputError, match="PTS"):
        write_cloud(read_table(tmp_path, "in.csv", "x,y,z\n1,2,3\n"), tmp_path / "out.pts")
