import pytest
from mock_api import API_KEY, MockApi
from servers import serving

from bench.models.llm.api import transport


@pytest.fixture
def server(monkeypatch):
    """A `MockApi` that listens on loopback. The environment variable MY_KEY holds `API_KEY`."""
    monkeypatch.setattr(transport, "INITIAL_RETRY_DELAY_S", 0.001)
    monkeypatch.setenv("MY_KEY", API_KEY)
    mock = MockApi()
    with serving(mock.handle_request) as url:
        mock.base_url = f"{url}/v1"
        yield mock
