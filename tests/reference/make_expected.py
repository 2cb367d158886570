"""Writes expected.npz with timm and PyTorch alone.

pip install ".[peers]" && python -m tests.reference.make_expected
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
import safetensors.torch
import timm
import torch
import transformers
from timm.models.resnet import Bottleneck, ResNet
from torch.nn import functional

from tests.reference import cases

MEAN, STD = np.array(timm.data.IMAGENET_DEFAULT_MEAN), np.array(timm.data.IMAGENET_DEFAULT_STD)


def normalised(pixels):
    return torch.tensor((pixels / 255 - MEAN) / STD).movedim(-1, -3)


def seeded(model, prefix=""):
    floats = {name: each for name, each in model.state_dict().items() if each.is_floating_point()}
    drawn = {name: cases.tensor(name, each.shape) for name, each in floats.items() if name.startswith(prefix)}
    model.load_state_dict({name: torch.tensor(each) for name, each in drawn.items()}, strict=False)
    return model


def resnext29():
    """timm's ResNeXt, cut down to the CIFAR form."""
    model = ResNet(Bottleneck, (3, 3, 3, 1), cardinality=8, base_width=64)
    model.conv1 = torch.nn.Conv2d(3, 64, 3, padding=1, bias=False)
    model.maxpool = model.layer4 = torch.nn.Identity()
    model.fc = torch.nn.Linear(1024, 1000)
    return model


def logits(name):
    if name in cases.PRETRAINED:
        model = timm.create_model(cases.TIMM_NAMES[name], pretrained=True)
    else:
        model = seeded(timm.create_model(cases.TIMM_NAMES[name]) if name in cases.TIMM_NAMES else resnext29())
    with torch.no_grad():
        found = [model.double().eval()(normalised(cases.pixels("logits", 1, *size))) for size in cases.SIZES]
    return torch.cat(found).numpy().astype(np.float32)


def step(name, crops):
    """One KD-CTCNet step with focal loss, as the paper's code would take it, but for the crops' running statistics."""
    model = timm.create_model(cases.TIMM_NAMES[name], pretrained=True, num_classes=cases.CLASSES)
    model = seeded(model, model.default_cfg["classifier"]).double().train()
    before = {key: each.detach().clone() for key, each in model.named_parameters()}
    whole = model(normalised(cases.pixels("global", 8, 96, 96)))
    main = functional.cross_entropy(whole, torch.tensor(cases.LABELS).long())
    stats = {key: each for key, each in model.named_buffers() if "running" in key}
    distill = []
    for view in normalised(cases.pixels("local", crops, 8, 64, 64)):
        crop = torch.func.functional_call(model, {key: each.clone() for key, each in stats.items()}, view)
        entropy = functional.cross_entropy(crop, whole.argmax(1), reduction="none")
        distill.append((1 - torch.exp(-entropy)) ** 2 * entropy)
    loss = 0.5 * main + 0.5 * 0.1 * torch.stack(distill).mean()
    loss.backward()
    gradients = cases.summary({key: each.grad.numpy() for key, each in model.named_parameters()})
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, nesterov=True).step()
    return {
        "loss": loss.item(),
        "gradients": gradients,
        "stats": cases.summary({key: each.numpy() for key, each in stats.items()}),
        "changes": cases.summary(
            {key: (each - before[key]).detach().numpy() for key, each in model.named_parameters()}
        ),
    }


def layout(name):
    """A seeded network's pooled features, with the names, shapes and config that its library saves."""
    small = {"hidden_size": 24, "num_hidden_layers": 4, "num_attention_heads": 2, "image_size": 40, "patch_size": 8}
    if name.startswith("timm"):
        extras = {
            "reg_tokens": 3,
            "no_embed_class": "placed" not in name,
            "init_values": 1.0,
            "act_layer": torch.nn.SiLU,
        }
        extras = extras | {"mlp_layer": timm.layers.SwiGLUPacked} if "swiglu" in name else {}
        extras |= {"init_values": 1.0} if "layer_scale" in name else {}
        model = timm.models.VisionTransformer(
            40, 8, embed_dim=24, depth=4, num_heads=2, dynamic_img_size=True, **extras
        )
        tensors, config = model.state_dict(), {"model_args": {"num_heads": 2}}
    else:
        config = {
            "hf_vit": transformers.ViTConfig(intermediate_size=48, **small),
            "hf_dinov2_swiglu_registers": transformers.Dinov2WithRegistersConfig(use_swiglu_ffn=True, **small),
            "hf_dinov2": transformers.Dinov2Config(**small),
            "hf_dinov2_swiglu": transformers.Dinov2Config(use_swiglu_ffn=True, **small),
            "hf_resnet": transformers.ResNetConfig(depths=[1, 2, 1, 1]),
        }[name]
        with tempfile.TemporaryDirectory() as folder:
            transformers.AutoModel.from_config(config).save_pretrained(folder)
            tensors = safetensors.numpy.load_file(Path(folder, "model.safetensors"))
            config = json.loads(Path(folder, "config.json").read_text())
    shapes = {key: tuple(each.shape) for key, each in tensors.items() if "num_batches" not in key}
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        cases.write_weights(Path(folder), shapes, config)
        images = normalised(cases.pixels("layout", 2, 32, 56))
        if name.startswith("timm"):
            model.load_state_dict(safetensors.torch.load_file(Path(folder, "model.safetensors")))
            pooled = model.double().eval().forward_features(images)[:, 0]
        else:
            model = transformers.AutoModel.from_pretrained(folder).eval()
            output = model(images.float(), **({"interpolate_pos_encoding": True} if name == "hf_vit" else {}))
            pooled = output.pooler_output.flatten(1) if name == "hf_resnet" else output.last_hidden_state[:, 0]
    return {"saved": json.dumps([shapes, config]), "pooled": pooled.numpy().astype(np.float32)}


def dinov2():
    """The class token and the mean patch token after blocks 4, 6, 9 and 12, layer-normalised."""
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small").eval()
    with torch.no_grad():
        states = model(normalised(cases.pixels("dinov2", 1, 168, 126)).float(), output_hidden_states=True).hidden_states
        tokens = [model.layernorm(states[depth])[0] for depth in (4, 6, 9, 12)]
    return torch.cat([torch.cat([each[0], each[1:].mean(0)]) for each in tokens]).numpy()


if __name__ == "__main__":
    expected = {f"logits/{name}": logits(name) for name in cases.PRETRAINED + cases.SEEDED}
    for name, crops in cases.STEPS.items():
        expected |= {f"step/{name}/{key}": value for key, value in step(name, crops).items()}
    for name in cases.LAYOUTS:
        expected |= {f"layout/{name}/{key}": value for key, value in layout(name).items()}
    expected["dinov2"] = dinov2()
    np.savez_compressed(cases.EXPECTED, **expected)
