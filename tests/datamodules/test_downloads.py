"""Downloads, against a server on loopback. No test here may use a built-in address."""

import hashlib
import multiprocessing
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lightning_fair.datamodules import LSATDataModule
from lightning_fair.datamodules.downloads import RemoteFile, data_folder
from lightning_fair.errors import InputError

CONTENT = b"lsat,ugpa,race1,pass_bar\n" + b"30,3.1,white,1\n20,2.5,black,0\n" * 5000
CHECKSUM = hashlib.sha256(CONTENT).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path == "/absent":
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write({"/good": CONTENT, "/corrupt": CONTENT[::-1]}.get(self.path, CONTENT[:90_000]))
        if self.path == "/stalls":
            self.server.finished.wait(30)

    def log_message(self, *_):
        """Keeps the test output clean."""


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.finished = [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()


def remote(server, *paths):
    return RemoteFile("set/file.csv", {f"http://127.0.0.1:{server.server_port}{path}": CHECKSUM for path in paths})


def test_addresses_are_tried_in_order_and_the_file_is_cached(server, tmp_path):
    file = remote(server, "/absent", "/corrupt", "/cut-short", "/good", "/never-asked")
    assert file.fetch(tmp_path).read_bytes() == file.fetch(tmp_path).read_bytes() == CONTENT
    assert server.requests == ["/absent", "/corrupt", "/cut-short", "/good"]


def test_a_failed_download_says_which_file_to_put_where(server, tmp_path):
    with pytest.raises(InputError) as error:
        remote(server, "/absent", "/corrupt").fetch(tmp_path)
    assert f"save it as {tmp_path / 'set' / 'file.csv'}" in str(error.value)
    assert "/corrupt (the download was corrupt" in str(error.value)
    assert not list((tmp_path / "set").iterdir())


def test_a_corrupt_file_is_named_and_left_alone(server, tmp_path):
    path = tmp_path / "set" / "file.csv"
    path.parent.mkdir()
    path.write_text("my own notes")
    with pytest.raises(InputError, match=r"file.csv is corrupt"):
        remote(server, "/good").fetch(tmp_path)
    assert (path.read_text(), server.requests) == ("my own notes", [])


def test_a_killed_download_leaves_no_final_file(server, tmp_path):
    process = multiprocessing.get_context("fork").Process(target=remote(server, "/stalls").fetch, args=[tmp_path])
    process.start()
    deadline = time.monotonic() + 20
    while not any(path.stat().st_size for path in tmp_path.glob("set/*")) and time.monotonic() < deadline:
        time.sleep(0.01)
    process.kill()
    process.join()
    (partial,) = tmp_path.glob("set/*")
    assert partial.name != "file.csv"
    assert remote(server, "/good").fetch(tmp_path).read_bytes() == CONTENT


def test_a_datamodule_downloads_in_prepare_data_and_not_when_built(server, tmp_path, monkeypatch):
    monkeypatch.setattr(LSATDataModule, "file", remote(server, "/good"))
    data = LSATDataModule(data_dir=tmp_path)
    assert not server.requests
    data.prepare_data()
    assert server.requests == ["/good"]
    assert data.training_counts.sum() == 6000


def test_the_order_of_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("LIGHTNING_FAIR_DATA", str(tmp_path / "variable"))
    assert data_folder(tmp_path / "given") == tmp_path / "given"
    assert data_folder(None) == tmp_path / "variable"
    monkeypatch.delenv("LIGHTNING_FAIR_DATA")
    assert "lightning_fair" in data_folder(None).parts
