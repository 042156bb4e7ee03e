import pytest

from pointprior.hosts.learning import HostFitOptions, TrainOptions, check_truth_provenance
from pointprior.runtime.errors import InputError


@pytest.mark.parametrize(
    "accepting_options",
    [HostFitOptions(reviewed=True), TrainOptions(reviewed=True), TrainOptions(corrections_only=True)],
)
def test_own_labels_are_truth_only_after_review_or_for_corrections(accepting_options):
    default_options = type(accepting_options)()
    check_truth_provenance("tile.laz", {}, default_options)
    check_truth_provenance("tile.laz", {"command": "classify"}, accepting_options)
    with pytest.raises(InputError, match="written by pointprior's classify"):
        check_truth_provenance("tile.laz", {"command": "classify"}, default_options)
