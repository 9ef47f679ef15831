import functools
import hashlib
import http.server
import threading

import pytest

from nli_layers.data.download import fetch
from nli_layers.errors import InputError

SHA256 = hashlib.sha256(b"rows").hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    (tmp_path / "data.zip").write_bytes(b"rows")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_download_is_cached(server, tmp_path):
    first = fetch(f"{server}/data.zip", SHA256)
    (tmp_path / "data.zip").unlink()
    assert fetch(f"{server}/data.zip", SHA256) == first and first.read_bytes() == b"rows"


def test_a_download_with_another_sum_is_not_kept(server, tmp_path):
    with pytest.raises(InputError, match="SHA-256"):
        fetch(f"{server}/data.zip", "0" * 64)
    assert not list((tmp_path / "cache").iterdir())


def test_a_failed_download_says_what_to_fetch_and_which_setting_takes_it(server):
    with pytest.raises(InputError, match=f"Fetch {server}/gone.zip .* `train_data"):
        fetch(f"{server}/gone.zip", SHA256)
