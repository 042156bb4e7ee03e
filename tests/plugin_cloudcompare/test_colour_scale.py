import itertools
from xml.etree import ElementTree

import pytest

from pointprior.data.class_scheme import ClassScheme
from pointprior_cloudcompare.child.colour_scale import MAX_LEGEND_LABELS, build_colour_scale


@pytest.mark.parametrize("codes", [[1, 2, 3, 4, 5, 6, 17], [1, 2, 3, 4, 5, 6, 64], [0, 254, 255], [2]])
def test_legend_names_every_present_class_without_overlap(codes):
    scheme = ClassScheme.load("asprs")
    labels = list(ElementTree.fromstring(build_colour_scale(codes, scheme)).iter("label"))
    assert ", ".join(label.attrib["text"] for label in labels) == ", ".join(
        f"{code} {scheme.get_name(code)}" for code in codes
    )
    values = [int(label.attrib["val"]) for label in labels]
    for lower, upper in itertools.pairwise(values):
        assert upper - lower >= (values[-1] - values[0]) / MAX_LEGEND_LABELS


def test_codes_outside_scheme_and_cloud_share_one_colour():
    steps = ElementTree.fromstring(build_colour_scale([2, 64], ClassScheme())).iter("step")
    assert len({(step.attrib["r"], step.attrib["g"], step.attrib["b"]) for step in steps}) == 3
