import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pointprior
from pointprior.io.options import ReadOptions
from pointprior.io.reading import read_cloud
from pointprior.io.writing import write_cloud
from pointprior.runtime.errors import InputError

ROWS = [("1.5", "6600000.25", "3", "10"), ("2.5", "6600001.25", "4.125", "20"), ("-3", "6600002", "5e0", "30")]
XYZ = np.array(ROWS, float)[:, :3]


def format_table(separator=",", header="X,Y,Z,Intensity", prefix="", row_suffix="", newline="\n"):
    lines = [header.replace(",", separator)] if header else []
    lines += [separator.join(row) + row_suffix for row in ROWS]
    return (prefix + "\n".join(lines) + "\n").replace("\n", newline)


def read_text(text, directory, **options):
    (directory / "in.txt").write_text(text, encoding="utf-8")
    return read_cloud(directory / "in.txt", ReadOptions.from_mapping(options))


TABLES = {
    "clean": format_table(),
    "semicolons and decimal commas": format_table(";").replace(".", ","),
    "spaces and decimal commas": format_table(" ").replace(".", ","),
    "tabs": format_table("\t"),
    "aligned": format_table("   ", prefix="  "),
    "comma and space": format_table(", "),
    "pipes": format_table("|"),
    "Windows": format_table(prefix="\ufeff", newline="\r\n"),
    "old Mac": format_table(newline="\r"),
    "letter case": format_table(header="x,y,Z,INTENSITY"),
    "other names": format_table(header="Easting (m),Northing (m),Height (m),I"),
    "units and spaces": format_table(" ", header="X (m),Y (m),Z (m),I"),
    "quoted": '"X","Y","Z","Intensity"\n' + "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in ROWS),
    "title": format_table(prefix="Survey of 12, 13, 14 May\n\n"),
    "comments and blank rows": format_table(prefix="# made by hand\n", row_suffix="\n\n,,,\n# more"),
    "commented row": format_table(row_suffix="\n#9,9,9,9"),
    "row of totals": format_table() + "Total,19800003.5,12.125,60\n",
    "trailing separators": format_table(row_suffix=","),
    "CloudCompare": format_table(" ", header="", prefix="//X Y Z Intensity\n3\n"),
    "joined files": format_table().replace("\n2.5", "\nX,Y,Z,Intensity\n2.5"),
}


@pytest.mark.parametrize("output_name", ["out.txt", "out.csv", "out.xyz"])
@pytest.mark.parametrize("name", TABLES)
def test_table_variant_reads_and_writes_like_the_clean_table(name, output_name, tmp_path):
    (tmp_path / "in.txt").write_bytes(TABLES[name].encode())
    cloud = read_cloud(tmp_path / "in.txt")
    write_cloud(cloud.with_attributes({"classification": np.array([2, 6, 64], np.uint8)}), tmp_path / output_name)
    output = read_cloud(tmp_path / output_name)
    assert cloud.xyz.tolist() == output.xyz.tolist() == XYZ.tolist()
    assert cloud["intensity"].tolist() == output["intensity"].tolist() == [10, 20, 30]
    assert output.labels.tolist() == [2, 6, 64]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", format_table(header=""), "--columns x,y,z,intensity"),
        ("a.txt", format_table() + "1,2\n", "line 5 has 2 columns"),
        ("a.txt", format_table().replace("4.125", "n/a"), "line 3 has 'n/a' for z"),
        ("a.txt", format_table().replace("20", "high"), "line 3 has 'high' for intensity"),
        ("a.txt", format_table(header="x,y,z,X"), "two columns are named x"),
        ("a.txt", format_table(header="x,y,z"), "line 1 names 3 columns"),
        ("a.txt", format_table(header="x (mm),y (mm),z (mm),i"), "unknown units"),
        ("a.txt", format_table().replace("1.5", "#DIV/0!"), "line 2 has '#DIV/0!' for x"),
        ("a.txt", "x,y,z,locked\n1,2,3,maybe\n", "line 2 has 'maybe' for locked"),
        ("a.txt", "x,y,z\n1,?,?\n4,5,6\n", "line 2 has '\\?' for y"),
        ("a.txt", "1 2 ?\n4 5 6\n", "line 1 has '\\?' for z"),
        ("a.txt", "", "no line with"),
        ("a.txt", "1 " * 20_000, "a line of over"),
        ("a.pts", format_table(" ", header="", prefix="4\n"), "counts 4 points but has 3"),
    ],
    ids=lambda value: value[:30],
)
def test_ambiguous_or_damaged_table_is_refused(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_cloud(tmp_path / name)


@pytest.mark.parametrize(
    ("header", "expected_xyz"),
    [
        ("N,Easting,Northing,Height,a", [2, 3, 4]),
        ("N,E,H,a,b", [2, 1, 3]),
        ("x,y,height,elevation,h", [1, 2, 4]),
        ("lon,lat,Easting,Northing,Z", [3, 4, 5]),
        ("x,y,Height (ft),z,a", [1, 2, 4]),
        ("#,x,y,z,a", [2, 3, 4]),
        (",x,y,z,a", [2, 3, 4]),
    ],
)
def test_most_specific_name_gives_each_axis(header, expected_xyz, tmp_path):
    assert read_text(f"{header}\n1,2,3,4,5\n", tmp_path).xyz.tolist() == [expected_xyz]


def test_columns_and_units_resolve_a_table(tmp_path):
    text = format_table(" ", header="")
    assert read_text(text, tmp_path, columns="_,y,x,z").xyz[0].tolist() == [3, 6600000.25, 10]
    assert np.allclose(read_text(text, tmp_path, columns="x,y,z,_", units="ft").xyz, XYZ * 0.3048)
    assert len(pointprior.classify(tmp_path / "in.txt", tmp_path / "out.xyz", columns="x,y,z,intensity").labels) == 3
    assert np.allclose(read_text(format_table(header="X [ft],Y [ft],Z [m],i"), tmp_path).xyz, XYZ * [0.3048, 0.3048, 1])
    geographic = read_text("lat,lon,alt\n60,11,5\n60.001,11,5\n", tmp_path)
    assert np.linalg.norm(np.diff(geographic.xyz, axis=0)) == pytest.approx(111.4, abs=0.1)
    assert len(read_text("x y z\n", tmp_path)) == 0


@pytest.mark.parametrize(
    "identifiers",
    [["#5", "#6"], ["4", "#5"], ["007", "12"], ["9007199254740993123", "1"], ["NA", "oak"], ["1", "2", "A7"]],
)
def test_identifiers_stay_text(identifiers, tmp_path):
    rows = "".join(f"{identifier},1,2,3\n" for identifier in identifiers)
    assert read_text(f"id,x,y,z\n# 1,2,3,4\n{rows}", tmp_path)["id"].tolist() == identifiers
    assert read_text(rows, tmp_path, columns="id,x,y,z")["id"].tolist() == identifiers


def test_booleans_percentages_and_missing_values_are_numbers(tmp_path):
    header = "x,y,z,withheld,locked,intensity,prob_2,label"
    cloud = read_text(f"{header}\n1,2,3,False,yes,n/a,80%,P1\n4,5,6,True,,N/A,0.25,P2\n", tmp_path)
    assert cloud.get_flag_mask("withheld").tolist() == [False, True]
    assert cloud.get_flag_mask("locked").tolist() == [True, False]
    assert np.isnan(cloud["intensity"]).all()
    assert cloud["prob_2"].tolist() == [0.8, 0.25]
    assert cloud["label"].tolist() == ["P1", "P2"]
    assert cloud.labels.tolist() == [0, 0]


FRAGMENTS = [*'1,;. \t\n\n"#-%(', "x,y,z\n", "id,x,y,z\n", "1,2,3\n", "4 5 6", "nan", "class", "\0", "007", "\x0c"]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=14), st.sampled_from([".txt", ".pts"]))
def test_any_text_round_trips_or_is_refused(tmp_path_factory, fragments, extension):
    path = tmp_path_factory.getbasetemp() / f"fuzzed{extension}"
    path.write_text("".join(fragments))
    try:
        cloud = read_cloud(path)
    except InputError as error:
        assert path.name in str(error)  # noqa: PT017
        return
    assert len(cloud) == len(cloud.source_records.lines)
    labels = np.full(len(cloud), 2, np.uint8)
    for output in (path.with_stem("output"), path.with_name("output.csv")):
        write_cloud(cloud.with_attributes({"classification": labels}), output, overwrite=True)
        assert np.array_equal(read_cloud(output).xyz, cloud.xyz)
        assert np.array_equal(read_cloud(output).labels, labels)
