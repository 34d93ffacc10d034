import os

import pytest

from ccsync.endpoints.finder import Endpoints
from ccsync.profile import Profile


@pytest.fixture
def files(laptop, desktop, connect_with):
    """The desktop's, as the laptop reaches them over SFTP."""
    connect_with(laptop, desktop)
    os.environ.update(laptop.env)
    with Endpoints(Profile()) as endpoints:
        yield endpoints.find("desktop").machine().files
