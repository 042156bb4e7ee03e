"""Converts the TOML tables of any released knowledge format to the canonical form of the current one.

Format 1 is the only released format. A later format adds its conversion to `migrate_tables`.
"""

from collections.abc import Mapping
from typing import Any

from pointprior.knowledge.schema import FORMAT_VERSION
from pointprior.runtime.errors import InputError


def migrate_tables(tables: Mapping[str, Any], source: object) -> dict[str, Any]:
    """Return a copy of `tables` in the current format, with shorthand rules expanded.

    Values of a wrong type pass through, so that schema validation reports them.
    """
    version = tables.get("format")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{source}: knowledge format {version} is newer than this release, which reads format {FORMAT_VERSION}; "
            "upgrade pointprior"
        )
    migrated = dict(tables)
    rules = tables.get("rules")
    if isinstance(rules, list):
        migrated["rules"] = [_expand_rule(rule) for rule in rules]
    return migrated


def _expand_rule(rule: Any) -> Any:
    """A rule may be a bare string. A rule without `weight` defaults to `learn = true`."""
    if isinstance(rule, str):
        rule = {"rule": rule}
    if not isinstance(rule, dict):
        return rule
    return {"learn": "weight" not in rule} | rule
