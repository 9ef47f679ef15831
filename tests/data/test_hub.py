"""Against a hub of the test's own, on loopback."""

import http.server
import re
import threading

import pytest

from nli_layers.errors import InputError
from nli_layers.hub.files import ModelFiles

FILES = ModelFiles("hf://owner/name")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Sets what it answers about every file but `config.json`, or about that too."""
    answers = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            status, code = answers["config" if self.path.endswith("/config.json") else "other"]
            self.send_response(status)
            headers = {"X-Repo-Commit": "a" * 40, "ETag": '"1"', "Content-Length": "2"}
            for name, value in (headers | ({"X-Error-Code": code} if code else {})).items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"{}")

    def answer(status, code=None, for_config=False):
        answers.update(other=(status, code), config=(status, code) if for_config else (200, None))

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr("time.sleep", lambda _: None)  # Between its retries.
        yield answer
        server.shutdown()


def test_a_file_is_missing_only_if_the_hub_says_so_or_has_said_so(hub):
    hub(503)
    assert FILES.json("config.json") == {}
    with pytest.raises(InputError, match="the hub answers 503"):
        FILES.has("tokenizer_config.json")
    hub(404)
    assert not FILES.has("tokenizer_config.json")
    hub(404, "EntryNotFound")
    assert not FILES.has("tokenizer_config.json")
    hub(503, for_config=True)
    assert FILES.has("config.json") and not FILES.has("tokenizer_config.json")


@pytest.mark.parametrize(
    ("status", "code", "advice"),
    [
        (403, "GatedRepo", "it is gated. Accept its terms"),
        (401, "RepoNotFound", "Check the spelling"),
        (404, "RevisionNotFound", "no such model or revision"),
        (403, None, "Check the spelling"),
    ],
)
def test_a_gated_or_mistyped_name_gets_advice(hub, status, code, advice):
    hub(status, code, for_config=True)
    with pytest.raises(InputError, match=advice) as error:
        FILES.path("config.json")
    assert "http" not in str(error.value)


def test_only_the_first_download_of_weights_shows_its_size_and_progress(hub, capsys):
    hub(200)
    FILES.path("model.safetensors")
    assert re.search(r"Downloading owner/name: 100%.* 2\.00/2\.00", capsys.readouterr().err)
    FILES.path("model.safetensors")
    assert "Downloading" not in capsys.readouterr().err
