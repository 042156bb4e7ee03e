import pytest

import pointprior
from pointprior.data.class_scheme import ClassScheme
from pointprior.knowledge.compatibility import check_scheme_compatibility
from pointprior.knowledge.schema import Knowledge

ASPRS_SCHEMES = ("asprs", "ign", "oakland")
SCHEMES = (*ASPRS_SCHEMES, "hessigheim", "vaihingen", "s3dis")


def is_compatible(knowledge_scheme, classifier_scheme):
    knowledge = Knowledge(scheme=ClassScheme.load(knowledge_scheme))
    try:
        check_scheme_compatibility(knowledge, ClassScheme.load(classifier_scheme), "knowledge.toml")
    except pointprior.InputError:
        return False
    return True


@pytest.mark.parametrize("scheme", SCHEMES)
def test_only_schemes_with_the_same_codes_are_compatible(scheme):
    expected = ASPRS_SCHEMES if scheme in ASPRS_SCHEMES else (scheme,)
    assert tuple(other for other in SCHEMES if is_compatible(scheme, other)) == expected


def test_missing_scheme_is_compatible_with_any():
    assert is_compatible(None, "hessigheim")
    assert is_compatible("hessigheim", None)


def test_classify_refuses_knowledge_for_another_scheme(unlabelled_cloud):
    with pytest.raises(pointprior.InputError, match=r"another class scheme.*'low_vegetation' has code 0"):
        pointprior.classify(unlabelled_cloud, knowledge="hessigheim")
