"""Tests that need an NVIDIA GPU with bf16. `make test-gpu` runs them, and nothing else collects them."""

import pytest


@pytest.fixture(params=["bf16", "fp16"])
def precision(request):
    return f"train.precision={request.param}"
