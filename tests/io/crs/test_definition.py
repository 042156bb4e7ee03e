import subprocess
import sys

import laspy
import numpy as np
import pyproj
import pytest

import pointprior
from pointprior.io.crs import get_las_metadata_units, parse_crs
from pointprior.io.options import ReadOptions
from pointprior.io.reading import open_source, read_cloud
from pointprior.io.writing import check_conversion, write_cloud
from pointprior.runtime.errors import InputError, OutputError
from support.las_files import (
    US_FOOT,
    create_geokey_records,
    create_plain_las,
    create_wkt_record,
    get_wkt,
    read_raw_header,
    run_pdal_info,
)

CLARKE_FOOT = 0.3047972654
RANDOM_CRS_COUNT = 10
UTM = {1024: 1, 3072: 26917}
TRANSVERSE_MERCATOR = {1024: 1, 2048: 4269, 3072: 32767, 3074: 32767, 3075: 1, 3080: -79.25, 3081: 35.0, 3092: 0.9999}
FEET_WKT = get_wkt("EPSG:2264+6360")
NESTED_VERTICAL_CRS = ',VERTCS["NAVD88",VERT_DATUM["NAVD88",2005],UNIT["US survey foot",1.0]]]'

# The CRS records, whether the WKT bit is set, and the horizontal and vertical metres per unit.
CASES = {
    "vertical unit key": (
        create_geokey_records({1024: 1, 3072: 2264, 4096: 5703, 4099: 9003}),
        False,
        US_FOOT,
        US_FOOT,
    ),
    "vertical CRS key": (create_geokey_records(UTM | {4096: 6360}), False, 1, US_FOOT),
    "vertical datum code": (create_geokey_records(UTM | {4096: 5103, 4099: 9002}), False, 1, 0.3048),
    "linear unit key": (create_geokey_records(UTM | {3076: 9002}), False, 0.3048, 0.3048),
    "unit key alone": (create_geokey_records({3076: 9002, 4099: 9001}), False, 0.3048, 1),
    "vertical unit key alone": (create_geokey_records({4099: 9002}), False, 0.3048, 0.3048),
    "Clarke's foot": (create_geokey_records(TRANSVERSE_MERCATOR | {3076: 9005}), False, CLARKE_FOOT, CLARKE_FOOT),
    "unit size key": (create_geokey_records(TRANSVERSE_MERCATOR | {3076: 32767, 3077: 0.25}), False, 0.25, 0.25),
    "WKT2 record": ([create_wkt_record(get_wkt("EPSG:2264+5703", "WKT2_2019"), 4224)], True, US_FOOT, 1),
    "WKT without its bit": ([create_wkt_record(FEET_WKT)], False, US_FOOT, US_FOOT),
    "stray bracket": (
        [create_wkt_record(get_wkt("EPSG:26917+6360").replace(",VERT_CS", "],VERT_CS"))],
        True,
        1,
        US_FOOT,
    ),
    "missing bracket": ([create_wkt_record(FEET_WKT[:-1])], True, US_FOOT, US_FOOT),
    "invalid WKT": ([create_wkt_record(FEET_WKT.replace("SPHEROID", "SPHERE"))], True, US_FOOT, US_FOOT),
    "nested vertical CRS": ([create_wkt_record(get_wkt(26917)[:-1] + NESTED_VERTICAL_CRS)], True, 1, US_FOOT),
    "z unit in keys": (
        [create_wkt_record(get_wkt(26917)), *create_geokey_records(UTM | {4099: 9002})],
        True,
        1,
        0.3048,
    ),
    "z unit in WKT": ([create_wkt_record(get_wkt("EPSG:26917+6360")), *create_geokey_records(UTM)], False, 1, US_FOOT),
}


def write_las(path, records, has_wkt_bit=False):
    las = create_plain_las(*((6, "1.4") if has_wkt_bit else (1, "1.2")), records)
    las.header.global_encoding.wkt = has_wkt_bit
    las.write(path)
    return path


def create_random_geokeys(generator):
    unit_keys = [{}, {3076: 9001}, {3076: 9002}, {3076: 9003}, {3076: 9005}][generator.integers(5)]
    vertical_keys = [{}, {4096: 5703, 4099: 9003}, {4096: 6360}, {4099: 9002}][generator.integers(4)]
    latitude = float(generator.integers(20, 60))
    longitude = float(generator.integers(-120, 120))
    origin_keys = {3080: longitude, 3081: latitude, 3082: float(generator.integers(10**6)), 3083: 1000.0}
    parallel_keys = {3078: latitude - 1, 3079: latitude + 2}
    user_defined = {2048: int(generator.choice([4269, 4326, 4258])), 3072: 32767, 3074: 32767, 3076: 9001}
    projections = [
        {3072: int(generator.choice([2154, 2264, 26917, 28992, 2992]))},
        user_defined | origin_keys | {3075: 1, 3092: 0.9996},
        user_defined | origin_keys | parallel_keys | {3075: 8},
        user_defined | origin_keys | parallel_keys | {3075: 11},
        user_defined | {3074: 16017},
    ]
    return {1024: 1} | projections[generator.integers(len(projections))] | unit_keys | vertical_keys


def locate_point(wkt):
    crs = pyproj.CRS(wkt).to_2d()
    return pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True).transform(400_000, 300_000)


@pytest.mark.parametrize("case", CASES)
def test_units_are_read_and_survive_conversion_to_copc(case, tmp_path):
    records, has_wkt_bit, *expected_factors = CASES[case]
    source = write_las(tmp_path / "in.las", records, has_wkt_bit)
    output = tmp_path / "out.copc.laz"
    write_cloud(read_cloud(source), output)
    for path in (source, output):
        assert open_source(path).crs.units[:2] == pytest.approx(expected_factors, rel=1e-9)
    assert open_source(output).crs.identity == open_source(source).crs.identity
    record_ids = [record.record_id for record in read_raw_header(output).records]
    assert record_ids.count(2112) == 1
    assert 34735 not in record_ids


@pytest.mark.parametrize("case", CASES)
def test_pdal_metadata_gives_the_same_units(case, tmp_path, pdal_program):
    records, has_wkt_bit, *expected_factors = CASES[case]
    metadata = run_pdal_info(pdal_program, write_las(tmp_path / "in.las", records, has_wkt_bit), "--metadata")
    assert get_las_metadata_units(metadata["metadata"])[:2] == pytest.approx(expected_factors, rel=1e-9)


@pytest.mark.parametrize("seed", range(RANDOM_CRS_COUNT))
def test_pdal_locates_the_upgraded_output_like_the_input(seed, tmp_path, pdal_program):
    source = write_las(tmp_path / "in.las", create_geokey_records(create_random_geokeys(np.random.default_rng(seed))))
    output = tmp_path / "out.copc.laz"
    write_cloud(read_cloud(source), output)
    before, after = (run_pdal_info(pdal_program, path, "--metadata")["metadata"] for path in (source, output))
    expected_location = locate_point(before["srs"]["wkt"])
    assert locate_point(after["srs"]["wkt"]) == pytest.approx(expected_location, abs=1e-8)
    assert locate_point(open_source(source).crs.wkt) == pytest.approx(expected_location, abs=1e-8)
    units = open_source(source).crs.units
    assert parse_crs(after["srs"]["compoundwkt"]).units[:2] == pytest.approx(units[:2], rel=1e-9)


def test_random_geokeys_never_raise_another_error(tmp_path):
    generator = np.random.default_rng(0)
    keys = [1024, 2048, 2050, 2054, 2057, 3072, 3074, 3075, 3076, 3077, 3080, 4096, 4098, 4099]
    values = [
        0,
        1,
        2,
        3,
        8,
        2154,
        4326,
        4978,
        4979,
        5103,
        5703,
        7415,
        9001,
        9003,
        9102,
        32767,
        65535,
        -1.0,
        0.3,
        np.nan,
    ]
    output_count = 0
    for _ in range(150):
        geokeys = {int(key): values[generator.integers(len(values))] for key in generator.choice(keys, 5)}
        try:
            cloud = read_cloud(write_las(tmp_path / "in.las", create_geokey_records(geokeys)))
            write_cloud(cloud, tmp_path / "out.copc.laz", overwrite=True)
        except (InputError, OutputError):
            continue
        output_count += 1
        assert np.allclose(np.ptp(read_cloud(tmp_path / "out.copc.laz").xyz, axis=0), np.ptp(cloud.xyz, axis=0)), (
            geokeys
        )
    assert output_count > 50


def test_geographic_3d_crs_is_upgraded(tmp_path):
    write_cloud(
        read_cloud(write_las(tmp_path / "in.las", create_geokey_records({1024: 2, 2048: 4979}))),
        tmp_path / "out.copc.laz",
    )
    assert laspy.read(tmp_path / "out.copc.laz").header.parse_crs().to_epsg() == 4979


def test_unconvertible_projection_is_refused_before_an_upgrade(tmp_path):
    cloud = read_cloud(write_las(tmp_path / "in.las", create_geokey_records({1024: 1, 3072: 1234, 3076: 9001})))
    check_conversion(cloud, tmp_path / "out.laz", 31)
    with pytest.raises(OutputError, match="GeoTIFF keys"):
        check_conversion(cloud, tmp_path / "out.laz", 64)


def test_conflicting_records_are_noted(tmp_path):
    path = write_las(tmp_path / "in.las", [create_wkt_record(FEET_WKT), *create_geokey_records(UTM)], True)
    assert "disagree" in read_cloud(path).notes[0]


def test_geocentric_crs_needs_the_units_option(tmp_path):
    path = write_las(tmp_path / "in.las", [create_wkt_record(get_wkt(4978))], True)
    with pytest.raises(InputError, match=r"geocentric.*--units m"):
        read_cloud(path)
    assert np.array_equal(read_cloud(path, ReadOptions(units="m")).xyz, create_plain_las().xyz)


def test_identity_ignores_the_encoding_of_a_crs(tmp_path):
    texts = [get_wkt(26917), get_wkt(26917, "WKT2_2019"), get_wkt(26917, "WKT1_ESRI"), "EPSG:26917"]
    identities = {parse_crs(text).identity for text in texts}
    assert identities == {open_source(write_las(tmp_path / "in.las", create_geokey_records(UTM))).crs.identity}
    assert parse_crs("EPSG:26918").identity not in identities
    assert parse_crs("EPSG:26917").is_known
    assert not parse_crs("").is_known


def test_package_does_not_import_pyproj():
    code = "import sys, pointprior.io.crs; sys.exit('pyproj' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("code", "horizontal", "vertical"),
    [("EPSG:2263", US_FOOT, US_FOOT), ("EPSG:2263+5703", US_FOOT, 1), ("EPSG:26915+6360", 1, US_FOOT)],
)
def test_feet_give_the_labels_of_metres(code, horizontal, vertical, unlabelled_cloud, tmp_path):
    las = laspy.create(point_format=6)
    las.header.add_crs(pyproj.CRS(code))
    xyz = unlabelled_cloud.xyz / [horizontal, horizontal, vertical]
    las.header.offsets = xyz[0].round()
    las.header.scales = [0.0005] * 3
    las.x, las.y, las.z = xyz.T
    las.write(tmp_path / "feet.laz")
    expected = pointprior.classify(pointprior.Cloud(unlabelled_cloud.xyz)).labels
    assert np.mean(pointprior.classify(tmp_path / "feet.laz").labels == expected) >= 0.999
