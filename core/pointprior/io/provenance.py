"""Serialization of the record that names the model and the settings of a run."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

PROVENANCE_USER_ID = "pointprior"
PROVENANCE_RECORD_ID = 1
_MAX_PAYLOAD_SIZE = 65535


def encode_provenance(provenance: Mapping[str, Any]) -> bytes:
    """Return `provenance` as JSON, without its largest entries if it would not fit in a VLR."""
    entries = dict(provenance)
    payload = json.dumps(entries).encode()
    while len(payload) > _MAX_PAYLOAD_SIZE:
        largest_key = max(entries, key=lambda key: len(json.dumps(entries[key])))
        del entries[largest_key]
        payload = json.dumps(entries).encode()
    return payload


def decode_provenance(payloads: Sequence[bytes]) -> dict[str, Any]:
    """Return the newest of a file's records, which are given in file order; {} if there is none or it is invalid.

    Each run appends its record. PDAL puts the new record first, and then states the number of `forwarded_records`.
    """
    if not payloads:
        return {}
    first = _decode_payload(payloads[0])
    return first if first.get("forwarded_records") == len(payloads) - 1 else _decode_payload(payloads[-1])


def _decode_payload(payload: bytes) -> dict[str, Any]:
    try:
        record = json.loads(payload)
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}
