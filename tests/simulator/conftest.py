import pytest

from leaklab.firmware.chips import BUILD_TARGETS


@pytest.fixture(params=BUILD_TARGETS)
def target(request):
    return request.param


@pytest.fixture(params=["cw308-xmega", "cw308-msp430"])
def board(request):
    """One target of each architecture."""
    return request.param
