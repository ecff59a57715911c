"""Fixtures for the tests under QEMU. Run them with `make test-vm`."""

import contextlib

import pytest

from lab import Lab, World, objects
from qemu import Qemu


@pytest.fixture(scope="session")
def lab():
    with Lab() as shared:
        shared.api("POST", objects.NODES, objects.node(Qemu))
        yield shared


@pytest.fixture
def world(lab):
    """For writing objects and sending packets. The proxy is the guest's."""
    with contextlib.closing(World(lab, build=lab.dir)) as made:
        yield made
