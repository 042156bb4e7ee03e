"""Class codes that record a point's processing status, and not what it is part of."""

from pointprior.data.class_scheme import ClassScheme, normalize_class_name

# In LAS: never classified, low noise, model key point, overlap and high noise.
_LAS_RESERVED_CODES = (0, 7, 8, 12, 18)
_RESERVED_NAMES = frozenset(
    {
        "never_classified",
        "created_never_classified",
        "unlabelled",
        "unlabeled",
        "noise",
        "low_noise",
        "high_noise",
        "key_point",
        "model_key_point",
        "overlap",
    }
)


def find_reserved_codes(scheme: ClassScheme) -> tuple[int, ...]:
    """Return the codes that neither gain nor lose points when labels alone are refined.

    A LAS reserved code is an ordinary class only if `scheme` defines it as one: 7 is a tree in Hessigheim.
    """
    reserved_codes = set(_LAS_RESERVED_CODES)
    for entry in scheme.classes:
        names = {normalize_class_name(name) for name in (entry.name, *entry.aliases)}
        if names & _RESERVED_NAMES:
            reserved_codes.add(entry.code)
        else:
            reserved_codes.discard(entry.code)
    reserved_codes.update(scheme.get_role_codes("noise"))
    return tuple(sorted(reserved_codes))
