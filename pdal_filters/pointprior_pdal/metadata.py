"""Reads and writes PDAL's metadata: a tree of nodes with a `name`, a text `value` and `children`."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pointprior.hosts.pdal_pipeline import PROVENANCE_METADATA_KEY
from pointprior.io.crs import Crs, Units, get_las_metadata_units, get_projjson_units
from pointprior.io.provenance import PROVENANCE_RECORD_ID, PROVENANCE_USER_ID, decode_provenance, encode_provenance

type Node = Mapping[str, Any]

_REPORT_NODE_NAME = "pointprior"
_FIRST_MODERN_POINT_FORMAT = 6


@dataclass(frozen=True)
class PipelineMetadata:
    """What the stages before this one tell about the points."""

    las_readers: list[dict[str, Any]]
    """The metadata of each reader of a LAS, LAZ or COPC file, as nested dictionaries of text."""
    earlier_reports: list[dict[str, Any]]
    """The reports of the earlier pointprior stages, in pipeline order."""
    srs: Mapping[str, Any]
    """The spatial reference of the points at this stage."""

    @classmethod
    def from_stage_globals(cls, stage_globals: Mapping[str, Any]) -> Self:
        root = stage_globals.get("metadata") or {}
        stages = [_convert_children(node) for node in root.get("children", ())]
        spatial_reference = stage_globals.get("spatialreference") or {}
        return cls(
            las_readers=[stage for stage in stages if "dataformat_id" in stage],
            earlier_reports=[json.loads(stage[_REPORT_NODE_NAME]) for stage in stages if _REPORT_NODE_NAME in stage],
            srs=spatial_reference.get("srs", {}),
        )

    @property
    def has_legacy_point_format(self) -> bool:
        """Whether an input has one of the LAS point formats 0 to 5."""
        return any(int(reader["dataformat_id"]) < _FIRST_MODERN_POINT_FORMAT for reader in self.las_readers)

    def get_units(self) -> Units:
        """PDAL's SRS omits GeoTIFF unit keys, so the file's records apply unless a filter has changed the SRS."""
        wkt = self.srs.get("wkt", "")
        for reader in self.las_readers:
            if _get_wkt(reader) == wkt:
                units = get_las_metadata_units({**reader, "srs": self.srs})
                if units is not None:
                    return units
        return get_projjson_units(self.srs.get("json") or {}) if wkt else Crs().units

    def get_provenance(self) -> dict[str, Any]:
        """Return the record of the last pointprior run on the points, in this pipeline or before it."""
        if self.earlier_reports:
            return self.earlier_reports[-1]
        for reader in self.las_readers:
            provenance = decode_provenance(_list_provenance_payloads(reader))
            if provenance:
                return provenance
        return {}

    def create_output_node(self, report: Mapping[str, Any], provenance: Mapping[str, Any]) -> Node:
        """Return the stage's `out_metadata`: the report, and the payload of the provenance record."""
        forwarded_count = sum(len(_list_provenance_payloads(reader)) for reader in self.las_readers)
        payload = encode_provenance({**provenance, "forwarded_records": forwarded_count})
        # The writer takes the first node of a name. The second name selects a later stage of a chain.
        payload_names = (PROVENANCE_METADATA_KEY, f"pointprior_{provenance['command']}")
        payload_nodes = [
            {"name": name, "type": "base64Binary", "value": base64.b64encode(payload).decode()}
            for name in payload_names
        ]
        return {
            "name": _REPORT_NODE_NAME,
            "type": "json",
            "value": json.dumps({**report, **provenance}),
            "children": payload_nodes,
        }


def _convert_children(node: Node) -> dict[str, Any]:
    """Of several children with one name, the last remains."""
    return {
        child["name"]: _convert_children(child) if child.get("children") else child.get("value")
        for child in node.get("children", ())
    }


def _get_wkt(reader: Mapping[str, Any]) -> str:
    srs = reader.get("srs")
    return (srs.get("wkt") or "") if isinstance(srs, Mapping) else ""


def _list_provenance_payloads(reader: Mapping[str, Any]) -> list[bytes]:
    """Return them in file order. PDAL numbers its nodes `vlr_0`, `vlr_1`, ... but lists them alphabetically."""
    payloads_by_index = {}
    for name, record in reader.items():
        prefix, _, index = name.partition("_")
        if prefix != "vlr" or not index.isdigit():
            continue
        if record.get("user_id") == PROVENANCE_USER_ID and record.get("record_id") == str(PROVENANCE_RECORD_ID):
            payloads_by_index[int(index)] = base64.b64decode(record.get("data") or "")
    return [payloads_by_index[index] for index in sorted(payloads_by_index)]
