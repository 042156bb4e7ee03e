"""Checks the classes and flags of an output against a profile."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from pointprior.data.class_scheme import ClassScheme
from pointprior.delivery.profile import OVERLAP_CODE, Profile
from pointprior.delivery.relabelling import Relabelling
from pointprior.delivery.report import Check
from pointprior.delivery.tally import PointTally

_NEVER_CLASSIFIED_CODE = 0


def check_points(relabelling: Relabelling, tally: PointTally, output_codes: Collection[int]) -> Iterator[Check]:
    """Yield a check for each requirement on the points. `output_codes` are those that the run can assign."""
    profile = relabelling.profile
    assert profile is not None
    if profile.classes:
        yield _check_classes(profile, tally)
        yield _check_class_coverage(profile, tally, output_codes)
    if profile.classes and _NEVER_CLASSIFIED_CODE not in profile.class_codes:
        yield _check_never_classified(tally)
    if profile.height_bands:
        yield _check_height_bands(profile, tally, relabelling.assigned_code_table)
    if profile.withheld:
        yield _describe_withheld(profile, tally)
    if profile.overlap != "keep":
        yield _check_overlap(profile, tally)


def _check_classes(profile: Profile, tally: PointTally) -> Check:
    present_codes = np.flatnonzero(tally.class_counts).tolist()
    other_codes = [code for code in present_codes if code not in (*profile.class_codes, _NEVER_CLASSIFIED_CODE)]
    if not other_codes:
        return Check(name="classes", status="pass", detail="no point has a class outside the profile")
    point_count = tally.class_counts[other_codes].sum()
    kept_count = tally.kept_class_counts[other_codes].sum()
    detail = (
        f"{point_count:,} points have {_format_classes(other_codes, profile.scheme)}, outside the profile "
        f"({kept_count:,} kept their input label; see `lock` and `keep_unknown`)"
    )
    if profile.allow_other_classes:
        return Check(name="classes", status="unknown", detail=f"{detail}; the client must agree to them")
    return Check(name="classes", status="fail", detail=detail)


def _check_class_coverage(profile: Profile, tally: PointTally, output_codes: Collection[int]) -> Check:
    missing_codes = [code for code in profile.class_codes if code not in output_codes and not tally.class_counts[code]]
    if not missing_codes:
        return Check(name="class coverage", status="pass", detail="the run assigns or keeps every class")
    detail = f"the run cannot assign {_format_classes(missing_codes, profile.scheme)}; label any that the area has"
    return Check(name="class coverage", status="unknown", detail=detail)


def _check_never_classified(tally: PointTally) -> Check:
    point_count = tally.class_counts[_NEVER_CLASSIFIED_CODE]
    if not point_count:
        return Check(name="class 0", status="pass", detail="no point has it, unless it is withheld")
    detail = f"{point_count:,} points that are not withheld have it; unlock them, or set `class_map` to 0=1"
    return Check(name="class 0", status="fail", detail=detail)


def _check_height_bands(profile: Profile, tally: PointTally, code_table: np.ndarray) -> Check:
    name = "height limits"
    band_codes = code_table[profile.height_band_codes]
    if len(set(band_codes.tolist())) < len(band_codes):
        return Check(name=name, status="fail", detail="a class map merges the classes that the limits separate")
    kept_count = tally.kept_class_counts[band_codes].sum()
    if kept_count:
        detail = f"{kept_count:,} points of these classes kept their input label, whatever their height"
        return Check(name=name, status="unknown", detail=detail)
    limits = ", ".join(f"{limit:g} m" for bands in profile.height_bands for limit in bands.limits)
    return Check(name=name, status="pass", detail=f"the classes are split at {limits} above the ground")


def _describe_withheld(profile: Profile, tally: PointTally) -> Check:
    """The run sets the flag on every point of these classes, so the check cannot fail."""
    detail = (
        f"all points of {_format_classes(profile.withheld_codes, profile.scheme)} have it; "
        f"{tally.withheld_count:,} points are withheld, {tally.newly_withheld_count:,} of them by this run"
    )
    return Check(name="withheld flag", status="pass", detail=detail)


def _check_overlap(profile: Profile, tally: PointTally) -> Check:
    remaining_count = tally.class_counts[OVERLAP_CODE]
    if remaining_count:
        detail = f"{remaining_count:,} points still have class {OVERLAP_CODE}; unlock them, and run `classify`"
        return Check(name="overlap", status="fail", detail=detail)
    if profile.overlap == "flag":
        detail = f"the input's {tally.input_overlap_count:,} overlap points have the flag, and not class {OVERLAP_CODE}"
    else:
        detail = f"no point has the flag or class {OVERLAP_CODE}; {tally.input_overlap_count:,} input points had one"
    return Check(name="overlap", status="pass", detail=detail)


def _format_classes(codes: Iterable[int], scheme: ClassScheme) -> str:
    """Return text such as "class 6 (building), 20"."""
    names = {point_class.code: point_class.name for point_class in scheme.classes}
    return "class " + ", ".join(f"{code} ({names[code]})" if code in names else str(code) for code in codes)
