"""Downloads, against a server on loopback."""

import hashlib
import http.server
import io
import os
import socket
import subprocess
import sys
import threading
import zipfile

import numpy as np
import pytest
from tensorboardX.record_writer import RecordWriter

from jaxkd import Refusal
from jaxkd.data.catalogue import PUBLIC
from jaxkd.data.sources import find_tiles
from jaxkd.support import download
from tests import support


class Archive(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(start)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(self.server.content) - start)
        self.end_headers()
        self.wfile.write(self.server.content[start : self.server.cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXKD_CACHE", str(tmp_path / "cache"))
    with http.server.HTTPServer(("127.0.0.1", 0), Archive) as server:
        server.starts, server.cut, server.url = [], None, f"http://127.0.0.1:{server.server_port}/tiles.zip"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def dead_url():
    with socket.socket() as ours:  # bound but not listening, so it refuses
        ours.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{ours.getsockname()[1]}"


def publish(server, monkeypatch, name, members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for number, member in enumerate(members):
            with archive.open(member, "w") as file:
                support.Image.fromarray(support.image(number)).save(file, "bmp")
    server.content = content.getvalue()
    kind = (PUBLIC[name].checksum or "").partition(":")[0]
    checksum = kind and f"{kind}:{hashlib.new(kind, server.content).hexdigest()}"
    monkeypatch.setitem(PUBLIC, name, PUBLIC[name]._replace(url=server.url, checksum=checksum))


@pytest.mark.parametrize(
    ("name", "wrapper", "classes", "unwanted"),
    [
        ("kather16", "Kather_texture_2016_image_tiles_5000", ["01_TUMOR", "02_STROMA"], []),
        ("nct_crc_he_100k", "NCT-CRC-HE-100K", ["ADI", "TUM"], []),
        ("crc_val_he_7k", "CRC-VAL-HE-7K", ["BACK", "MUC"], []),
        ("bach", "BACH/Photos", ["Benign", "InSitu"], ["BACH/WSI/A01.svs", "BACH/WSI/thumbnails/A01.png"]),
    ],
)
def test_a_public_set_is_fetched_once_and_read_through_tfds(server, monkeypatch, name, wrapper, classes, unwanted):
    names = [f"{label}/{number}.tif" for label in classes for number in range(3)]
    publish(server, monkeypatch, name, [*(f"{wrapper}/{each}" for each in names), *unwanted])
    for _ in range(2):
        found = find_tiles(name)
        assert [(tile.name, tile.label) for tile in found] == [(each, each.split("/")[0]) for each in names]
        assert all(np.array_equal(tile.pixels(), support.image(number)) for number, tile in enumerate(found))
    assert server.starts == [0] and found[0].mpp == PUBLIC[name].mpp and "tensorflow" not in sys.modules


def test_any_prepared_set_in_either_format(server, monkeypatch, tmp_path):
    from array_record.python.array_record_module import ArrayRecordReader

    publish(server, monkeypatch, "kather16", ["a/0.tif", "a/1.tif", "b/0.tif"])
    expected = [(tile.label, tile.pixels().tobytes()) for tile in find_tiles("kather16")]
    folder = tmp_path / "cache" / "tfds" / "kather16" / "1.0.0"
    monkeypatch.setenv("TFDS_DATA_DIR", str(folder.parents[1]))
    assert [(tile.label, tile.pixels().tobytes()) for tile in find_tiles("tfds:kather16:train")] == expected

    shard = next(folder.glob("*.array_record*"))
    writer = RecordWriter(str(shard).replace(".array_record", ".tfrecord"))
    for record in ArrayRecordReader(str(shard)).read_all():
        writer.write(record)
    writer.close()
    shard.unlink()
    info = folder / "dataset_info.json"
    info.write_text(info.read_text().replace("array_record", "tfrecord"))
    assert [(tile.label, tile.pixels().tobytes()) for tile in find_tiles(folder)] == expected
    with pytest.raises(Refusal, match="No TFDS data set absent is prepared"):
        find_tiles("tfds:absent")


def test_a_wrong_checksum_is_refused_and_not_cached(server, monkeypatch):
    publish(server, monkeypatch, "kather16", ["a/0.tif", "b/0.tif"])
    good, server.content = server.content, server.content[:-1] + b"x"
    with pytest.raises(Refusal, match="wrong sha256"):
        find_tiles("kather16")
    server.content = good
    assert len(find_tiles("kather16")) == 2


def test_a_broken_download_goes_on_where_it_stopped(server, tmp_path):
    server.content, server.cut = np.random.default_rng(0).bytes(1 << 18), 1 << 17
    with pytest.raises(Refusal, match="Cannot download"):
        download.fetch(server.url, tmp_path / "file", None, "")
    server.cut = None
    assert download.fetch(server.url, tmp_path / "file", None, "").read_bytes() == server.content
    assert server.starts == [0, 1 << 17]


def test_offline_it_names_the_url_and_the_key(dead_url, monkeypatch, refused, tmp_path):
    monkeypatch.setitem(PUBLIC, "kather16", PUBLIC["kather16"]._replace(url=f"{dead_url}/tiles.zip"))
    message = refused("train", "--config=kather16", f"--workdir={tmp_path / 'run'}")
    assert f"{dead_url}/tiles.zip" in message and "data.path" in message and not (tmp_path / "run").exists()


def test_offline_weights_name_the_url_and_the_key(dead_url, tiles, tmp_path):
    hub = {"HF_ENDPOINT": dead_url, "HF_HUB_CACHE": str(tmp_path / "hub")}
    command = [sys.executable, "-m", "jaxkd", "train", "--config=demo", f"--config.data.path={tiles}"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | hub, capture_output=True, text=True)
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1
    assert f"{dead_url}/timm/resnet18.tv_in1k/resolve/main/model.safetensors" in done.stderr
    assert "model.weights" in done.stderr
