import inspect
import re
import subprocess
import sys

import numpy as np
import pytest

import pointprior
from pointprior.elevation.options import TerrainOptions
from pointprior.evaluation.options import EvaluateOptions, SweepOptions
from pointprior.fitting.options import FitOptions
from pointprior.io.options import ReadOptions
from pointprior.refinement.options import SpreadOptions
from pointprior.simulation.options import SimulateOptions
from pointprior.stages.registry import STAGES

OPTIONS_MODELS = {name: stage.options_model for name, stage in STAGES.items() if name in pointprior.__all__} | {
    "evaluate": EvaluateOptions,
    "fit": FitOptions,
    "read": ReadOptions,
    "simulate": SimulateOptions,
    "spread": SpreadOptions,
    "sweep": SweepOptions,
    "terrain": TerrainOptions,
}
NON_OPTION_PARAMETERS = {
    *("source", "path", "cloud", "earlier", "result", "truth", "before", "labelled"),
    *("output", "report", "overwrite", "progress"),
}


@pytest.mark.parametrize("name", OPTIONS_MODELS)
def test_signature_equals_options_model(name):
    model = OPTIONS_MODELS[name]
    parameters = inspect.signature(getattr(pointprior, name)).parameters
    assert set(parameters) - (NON_OPTION_PARAMETERS - set(model.model_fields)) == set(model.model_fields)
    for option, field in model.model_fields.items():
        expected = None if field.default_factory else field.default
        assert parameters[option].default in (expected, inspect.Parameter.empty), option


@pytest.mark.parametrize("name", [*OPTIONS_MODELS, "batch", "train", "write"])
def test_docstring_describes_every_parameter(name):
    function = getattr(pointprior, name)
    docstring = inspect.getdoc(function)
    documented_names = re.findall(r"^    \**([a-z_]+): ", docstring, re.MULTILINE)
    assert documented_names == list(inspect.signature(function).parameters)
    assert "Raises:" in docstring
    assert ("Returns:" in docstring) == (name != "write")


def test_public_names_resolve_without_numba_or_torch():
    script = (
        "import sys, pointprior\n"
        "for name in set(pointprior.__all__) - {'mrf'}: getattr(pointprior, name)\n"
        "print(sorted({'numba', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_unknown_attribute_raises_attribute_error():
    assert not hasattr(pointprior, "classification")


def test_invalid_value_names_the_parameter(unlabelled_cloud):
    with pytest.raises(pointprior.InputError, match=r"`sweeps`.*-1"):
        pointprior.refine(unlabelled_cloud, sweeps=-1)


def test_objects_give_the_labels_of_their_names(unlabelled_cloud, tmp_path):
    cloud = unlabelled_cloud.select(slice(5000))
    expected = pointprior.classify(cloud, model="default", knowledge="asprs", scheme="asprs")
    result = pointprior.classify(
        cloud,
        tmp_path / "out.laz",
        model=pointprior.load_model("default"),
        knowledge=pointprior.load_knowledge("asprs"),
        scheme=pointprior.ClassScheme.load("asprs"),
    )
    assert np.array_equal(result.labels, expected.labels)
    assert result.provenance["knowledge"] == expected.provenance["knowledge"]
    assert result.provenance["model"] == expected.provenance["model"]
