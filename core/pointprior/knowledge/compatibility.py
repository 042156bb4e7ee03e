"""Detects knowledge that was written for another class scheme than the classifier's."""

from pointprior.data.class_scheme import ClassScheme, normalize_class_name
from pointprior.knowledge.schema import Knowledge
from pointprior.runtime.errors import InputError


def check_scheme_compatibility(knowledge: Knowledge, scheme: ClassScheme, source: object) -> None:
    """Raise `InputError` if the class codes of `knowledge` have other meanings in `scheme`."""
    conflict = find_scheme_conflict(knowledge.scheme, scheme)
    if conflict:
        name = "the knowledge" if isinstance(source, Knowledge) else source
        raise InputError(
            f"{name}: `knowledge` is for another class scheme: {conflict}; use knowledge for the classifier's scheme, "
            "or set `scheme` to the knowledge's own if the class codes do follow it"
        )


def find_scheme_conflict(other_scheme: ClassScheme, classifier_scheme: ClassScheme) -> str | None:
    """Describe a conflict between two schemes; None if they have none.

    Two schemes conflict if they give one class name different codes, or if they define common codes and agree on the
    name of none. Different names for some codes are accepted as synonyms, such as `tree` and `high_vegetation`.
    """
    return _find_recoded_class(other_scheme, classifier_scheme) or _find_disjoint_names(other_scheme, classifier_scheme)


def _find_recoded_class(knowledge_scheme: ClassScheme, scheme: ClassScheme) -> str | None:
    classifier_codes = {normalize_class_name(entry.name): entry.code for entry in scheme.classes}
    for entry in knowledge_scheme.classes:
        classifier_code = classifier_codes.get(normalize_class_name(entry.name), entry.code)
        if classifier_code != entry.code:
            return f"its class {entry.name!r} has code {entry.code}, but the classifier's has code {classifier_code}"
    return None


def _find_disjoint_names(knowledge_scheme: ClassScheme, scheme: ClassScheme) -> str | None:
    knowledge_names = knowledge_scheme.codes_by_name
    classifier_names = scheme.codes_by_name
    common_codes = set(knowledge_names.values()) & set(classifier_names.values())
    if not common_codes or knowledge_names.items() & classifier_names.items():
        return None
    code = min(common_codes)
    return f"its code {code} is {knowledge_scheme.get_name(code)!r}, but the classifier's is {scheme.get_name(code)!r}"
