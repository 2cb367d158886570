"""Foundation models, as small twins in their own layouts. test_parity.py holds those to timm and transformers."""

import http.server
import importlib.util
import json
import subprocess
import sys
import threading

import numpy as np
import pytest
import safetensors.numpy

import jaxkd
from jaxkd.models import registry
from jaxkd.models.fetching import fetch
from jaxkd.support import download
from tests import support
from tests.reference import cases

EXPECTED = np.load(cases.EXPECTED)
TWINS = {name: layout for layout, names in cases.LAYOUTS.items() for name in names}
MEANS = {"H-optimus-0": 0.707223, "Midnight": 0.5, "Hibou": 0.7068}


def twin(folder, layout):
    folder.mkdir(exist_ok=True)
    cases.write_weights(folder, *json.loads(str(EXPECTED[f"layout/{layout}/saved"])))
    return folder


@pytest.mark.parametrize("name", TWINS)
def test_a_short_name_or_a_folder_of_that_name_has_its_cards_settings(name, tmp_path, monkeypatch):
    folder = twin(tmp_path / name, TWINS[name])

    def from_hub(repository, file, mend):
        assert name.lower() in repository.lower()
        if not (folder / file).exists():
            raise download.Absent(file)
        return folder / file

    monkeypatch.setattr(download, "from_hub", from_hub)
    for source in (name.lower(), str(folder)):
        found = fetch(None, source, "texture.backbones")
        assert found.options["mean"][0] == MEANS.get(name, 0.485)
        assert registry.build("vit", 2, **found.options).texture_size((160, 120)) == (224, 168)


def test_a_run_keeps_enough_pixels_for_a_backbones_own_size(tmp_path):
    tiles = support.write_tiles(tmp_path / "tiles", 2, (256, 256))
    keys = {"data.path": tiles, "texture.backbones": twin(tmp_path / "Midnight", TWINS["Midnight"]), "texture.folds": 2}
    jaxkd.train(jaxkd.load_config("fewshot", keys), tmp_path / "run")
    assert jaxkd.load(tmp_path / "run").preprocessing.working_size == (224, 224)


def test_neither_the_heads_nor_the_normalisation_are_guessed(tmp_path):
    shapes = json.loads(str(EXPECTED["layout/timm_vit/saved"]))[0]
    wide = {name: [16 * side if side % 24 == 0 else side for side in shape] for name, shape in shapes.items()}
    cases.write_weights(tmp_path, wide, {})
    with pytest.raises(jaxkd.Refusal, match="how many heads"):
        fetch("vit", str(tmp_path), "model.weights")
    (tmp_path / "config.json").write_text('{"architecture": "vit_small_patch8_224"}')
    with pytest.raises(jaxkd.Refusal, match="how its input is normalised"):
        fetch("vit", str(tmp_path), "model.weights")
    (tmp_path / "preprocessor_config.json").write_text('{"image_mean": [0.1, 0.2, 0.3], "image_std": [1, 1, 1]}')
    options = fetch("vit", str(tmp_path), "model.weights").options
    assert (options["heads"], options["mean"]) == (6, [0.1, 0.2, 0.3])


def test_a_bin_is_read_by_pytorchs_safe_loader_or_else_its_conversion_is_explained(tmp_path):
    tensors = safetensors.numpy.load_file(safe := twin(tmp_path, "timm_vit") / "model.safetensors")
    safe.rename(pickled := tmp_path / "pytorch_model.bin")
    if not importlib.util.find_spec("torch"):
        with pytest.raises(jaxkd.Refusal, match=r"only PyTorch can read it.*weights_only=True"):
            fetch("vit", str(tmp_path), "model.weights")
        return
    import torch

    torch.save({name: torch.tensor(each) for name, each in tensors.items()}, pickled)
    assert np.array_equal(fetch("vit", str(tmp_path), "model.weights").tensors["norm.bias"], tensors["norm.bias"])
    torch.save({"code": threading.Thread}, pickled)
    with pytest.raises(jaxkd.Refusal, match="more than a model's tensors"):
        fetch("vit", str(tmp_path), "model.weights")


def test_a_gated_repository_is_said_to_need_its_licence_and_a_token(tiles, tmp_path):
    class Gated(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Gated) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        hub = support.on_a_cpu(HF_ENDPOINT=f"http://127.0.0.1:{server.server_port}", HF_HUB_CACHE=str(tmp_path / "hub"))
        keys = f"--config.data.path={tiles}", "--config.texture.backbones=UNI"
        command = [sys.executable, "-m", "jaxkd", "train", "--config=fewshot", *keys]
        error = subprocess.run(command, cwd=tmp_path, env=hub, capture_output=True, text=True).stderr.splitlines()[-1]
        server.shutdown()
    assert "MahmoodLab/UNI" in error and "licence" in error and "HF_TOKEN" in error
