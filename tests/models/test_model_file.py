import dataclasses
import json
import subprocess
import sys

import pytest
import safetensors.numpy

from pointprior.models.model_file import FORMAT_VERSION, load_model
from pointprior.models.network import load_network
from pointprior.runtime.errors import InputError
from support.model_configs import create_config, create_model


@pytest.fixture(scope="module")
def model():
    return create_model(create_config(merged_classes={6: 1}))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def test_configuration_survives_saving(model, path):
    path.write_bytes(model.to_bytes())
    assert load_model(path).config == model.config
    assert load_model(path).config.merged_classes == {6: 1}


def test_changed_weight_is_detected(model, path):
    contents = bytearray(model.to_bytes())
    contents[-1] ^= 1
    path.write_bytes(contents)
    with pytest.raises(InputError, match="weights are damaged"):
        load_model(path)


def test_truncated_file_is_refused(model, path):
    path.write_bytes(model.to_bytes()[:-100])
    with pytest.raises(InputError, match="not a pointprior model"):
        load_model(path)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        (None, "not a pointprior model"),
        ({"pointprior": "[]"}, "not a pointprior model"),
        ({"pointprior": json.dumps({"format": FORMAT_VERSION + 1})}, "upgrade pointprior"),
    ],
)
def test_foreign_or_newer_header_is_refused(model, path, metadata, message):
    path.write_bytes(safetensors.numpy.save(model.weights, metadata))
    with pytest.raises(InputError, match=message):
        load_model(path)


def test_weights_of_another_configuration_are_refused(model):
    with pytest.raises(InputError, match="do not fit"):
        load_network(dataclasses.replace(model, config=create_config(codes=(1, 2))))


def test_reading_a_model_and_its_input_names_loads_neither_torch_nor_numba():
    script = (
        "import sys, pointprior.models.inputs\n"
        "from pointprior.models.model_file import load_model\n"
        "load_model('default')\n"
        "print(sorted({'torch', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
