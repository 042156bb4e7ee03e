"""The VLRs that hold the CRS of a LAS file."""

from pointprior.io.crs import Crs, GeoKeys, create_crs, merge_crs_records
from pointprior.io.crs.geokeys import ASCII_TAG, DIRECTORY_TAG, DOUBLES_TAG
from pointprior.io.las.header import MAX_VLR_SIZE, WKT_BIT, RawLasHeader, Vlr, VlrKey
from pointprior.runtime.errors import OutputError

_USER_ID = b"LASF_Projection"
WKT = (_USER_ID, 2112)
WKT2 = (_USER_ID, 4224)
_LIBLAS_WKT = (b"liblas", 2112)
_PROJJSON = (b"PDAL", 4225)
_WKT_KEYS = (WKT2, WKT, _LIBLAS_WKT, _PROJJSON)
_GEOTIFF_KEYS = tuple((_USER_ID, tag) for tag in (DIRECTORY_TAG, DOUBLES_TAG, ASCII_TAG))


def read_crs(header: RawLasHeader, units_override: str | None = None) -> Crs:
    """Merge the CRS records, in PDAL's order: WKT2, then WKT or the GeoTIFF keys, as the WKT bit says."""
    keys = GeoKeys(*(_get_payload(header, key) for key in _GEOTIFF_KEYS))
    wkt2_texts = [_read_text(header, key) for key in (WKT2, _PROJJSON)]
    wkt1_texts = [_read_text(header, key) for key in (WKT, _LIBLAS_WKT)]
    has_wkt_bit = header["global_encoding"] & WKT_BIT
    records = (*wkt2_texts, *wkt1_texts, keys) if has_wkt_bit else (*wkt2_texts, keys, *wkt1_texts)
    return merge_crs_records(records, units_override)


def convert_crs_records_to_wkt(header: RawLasHeader, crs: Crs) -> None:
    """Replace the GeoTIFF keys, which point formats 6 to 10 do not allow, with WKT that means `crs`.

    Raises:
        OutputError: The keys cannot be expressed as WKT.
    """
    if not crs.is_complete:
        raise OutputError(
            "COPC, class codes above 31 and a profile's point formats 6 to 10 need the CRS as WKT, and the GeoTIFF "
            "keys of the input define a projection that cannot be converted; write .las or .laz with codes up to 31 "
            "and no profile, or assign a CRS to the input first"
        )
    wkt = crs.wkt
    has_text = any(_read_text(header, key) for key in _WKT_KEYS)
    if not wkt and not has_text and not crs.units.is_metric:
        wkt = create_crs(crs.units).wkt
    header["global_encoding"] |= WKT_BIT
    header.remove_records(lambda record: record.key in _GEOTIFF_KEYS)
    if wkt and wkt != (_read_text(header, WKT2) or _read_text(header, WKT)):
        header.remove_records(lambda record: record.key in _WKT_KEYS)
    if not wkt or _read_text(header, WKT):
        return
    header.remove_records(lambda record: record.key == WKT)
    record = Vlr(*WKT, b"OGC WKT", wkt.encode() + b"\0")
    (header.vlrs if len(record.data) <= MAX_VLR_SIZE else header.evlrs).append(record)


def _get_payload(header: RawLasHeader, key: VlrKey) -> bytes:
    record = header.find_record(key)
    return record.data if record else b""


def _read_text(header: RawLasHeader, key: VlrKey) -> str:
    text = _get_payload(header, key).lstrip(b"\0").split(b"\0")[0].decode(errors="replace")
    return text.strip().strip("'")
