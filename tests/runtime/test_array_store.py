from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pointprior.runtime.array_store import ArrayStore, load_array, open_disk_store
from pointprior.runtime.errors import InputError
from support.surveys import emulate_windows_mmap


def test_memory_store_returns_the_array():
    array = np.arange(5)
    assert load_array(ArrayStore().put(array)) is array


def test_disk_store_keeps_arrays_although_mapping_rewinds_the_file(tmp_path, monkeypatch):
    emulate_windows_mmap(monkeypatch)
    random = np.random.default_rng(0)
    arrays = [random.integers(0, 2**40, length) for length in random.integers(0, 5000, 200)]
    with open_disk_store(tmp_path) as store, ThreadPoolExecutor(4) as pool:

        def store_and_load(array):
            handle = store.put(array)
            assert np.array_equal(load_array(handle), array)
            return handle

        for handle, array in zip(list(pool.map(store_and_load, arrays)), arrays, strict=True):
            assert np.array_equal(load_array(handle), array)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("error_class", [InputError, FileNotFoundError])
def test_disk_store_does_not_translate_the_errors_of_its_caller(error_class, tmp_path):
    with pytest.raises(error_class), open_disk_store(tmp_path):
        raise error_class("unrelated")
