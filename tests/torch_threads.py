"""Import `one_torch_thread` into a test module that runs many small torch operators."""

import pytest


@pytest.fixture(scope="module", autouse=True)
def one_torch_thread():
    """On a busy machine, torch's threads spend a hundred times longer waiting for each other."""
    torch = pytest.importorskip("torch")
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
