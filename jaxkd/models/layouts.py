"""Recognises a ResNet or a ViT from its tensors, in timm's or transformers' layout, and renames them to ours."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxkd.support.errors import Refusal

Tensors = dict[str, np.ndarray]

# From transformers' names to timm's, applied in order.
_RENAMES = (
    (r"^(resnet|vit|dinov2|dinov2_with_registers)\.", ""),
    (r"^embedder\.embedder\.convolution", "conv1"),
    (r"^embedder\.embedder\.normalization", "bn1"),
    (r"^encoder\.stages\.(\d+)\.layers", lambda match: f"layer{int(match[1]) + 1}"),
    (r"layer\.(\d)\.convolution", lambda match: f"conv{int(match[1]) + 1}"),
    (r"layer\.(\d)\.normalization", lambda match: f"bn{int(match[1]) + 1}"),
    (r"shortcut\.convolution", "downsample.0"),
    (r"shortcut\.normalization", "downsample.1"),
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^(embeddings\.)?register_tokens", "reg_token"),
    (r"^embeddings\.", ""),
    (r"^(encoder\.layer|layers)\.", "blocks."),
    (r"^layernorm\.", "norm."),
    (r"layernorm_before", "norm1"),
    (r"layernorm_after", "norm2"),
    (r"attention\.(?:attention\.)?(q|k|v)(?:uery|ey|alue|_proj)", r"attn.\1"),
    (r"attention\.(output\.dense|o_proj)", "attn.proj"),
    (r"layer_scale(\d)\.lambda1", r"ls\1.gamma"),
    (r"intermediate\.dense|mlp\.(weights_in|w12)", "mlp.fc1"),
    (r"output\.dense|mlp\.(weights_out|w3)|mlp\.down_proj", "mlp.fc2"),
    (r"mlp\.gate_proj", "mlp.fc1_g"),
    (r"mlp\.up_proj", "mlp.fc1_x"),
)
# By the size in a timm architecture's name, where the width is that size's own.
_TIMM_HEADS = {("tiny", 192): 3, ("small", 384): 6, ("base", 768): 12, ("large", 1024): 16, ("huge", 1280): 16}
_TIMM_HEADS |= {("giant", 1408): 16, ("giant", 1536): 24, ("gigantic", 1664): 16}
_NOT_BACKBONE = ("fc.", "head.", "classifier.", "pooler.", "mask_token")


class Recognised(NamedTuple):
    architecture: str
    options: dict[str, Any]
    tensors: Tensors


def in_timms_names(tensors: Mapping[str, np.ndarray]) -> Tensors:
    def renamed(name: str) -> str:
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)  # type: ignore[call-overload]
        return name

    return {renamed(name): tensor for name, tensor in tensors.items()}


def recognise(source: str, tensors: Tensors, config: Mapping[str, Any]) -> Recognised:
    """`tensors` have timm's names. `config` is the JSON that came with them, for what shapes cannot tell."""
    tensors = {name: tensor for name, tensor in tensors.items() if not name.startswith(_NOT_BACKBONE)}
    try:
        if "cls_token" in tensors:
            return _vit(source, tensors, config)
        return _resnet(source, tensors, config)
    except (KeyError, ValueError) as error:
        raise Refusal(
            f"{source} is not a ResNet or a ViT in timm's or transformers' layout ({error}). Give one that is."
        ) from None


def _count(tensors: Tensors, prefix: str) -> int:
    return len({name.split(".")[1] for name in tensors if name.startswith(prefix)})


def _resnet(source: str, tensors: Tensors, config: Mapping[str, Any]) -> Recognised:
    if config.get("downsample_in_bottleneck") or config.get("downsample_in_first_stage"):
        raise Refusal(f"{source} has its strides elsewhere than the usual ResNet's. Give one of the usual kind.")
    width, per_group, *_ = tensors["layer1.0.conv2.weight"].shape
    options = {
        "depths": [_count(tensors, f"layer{number}.") for number in range(1, 5)],
        "bottleneck": "layer1.0.conv3.weight" in tensors,
        "groups": width // per_group,
        "group_width": per_group,
    }
    return Recognised("resnet", options, tensors)


def _vit(source: str, tensors: Tensors, config: Mapping[str, Any]) -> Recognised:
    if config.get("hidden_act", "gelu") not in ("gelu", "silu") or "quickgelu" in config.get("architecture", ""):
        raise Refusal(f"{source} has another activation than GELU or SwiGLU. Give a ViT with one of those.")
    width, _, patch, _ = tensors["patch_embed.proj.weight"].shape
    depth = _count(tensors, "blocks.")
    tensors["patch_embed.proj.weight"] = tensors["patch_embed.proj.weight"].transpose(0, 2, 3, 1).reshape(width, -1)
    # The leading tokens' positions are the same for every image, so they are added in once.
    prefix = np.concatenate([tensors.pop(name)[0] for name in ("cls_token", "reg_token") if name in tensors])
    positions = tensors["pos_embed"][0]
    grid = math.isqrt(len(positions))
    leading = len(positions) - grid**2
    tensors["prefix"] = prefix.astype(np.float32) + np.pad(positions[:leading], ((0, len(prefix) - leading), (0, 0)))
    tensors["pos_embed"] = positions[leading:].reshape(grid, grid, width)
    for block in (f"blocks.{number}." for number in range(depth)):
        for kind in ("weight", "bias"):
            for whole, parts in (("attn.qkv", ("attn.q", "attn.k", "attn.v")), ("mlp.fc1", ("mlp.fc1_g", "mlp.fc1_x"))):
                if f"{block}{parts[0]}.{kind}" in tensors:
                    tensors[f"{block}{whole}.{kind}"] = np.concatenate(
                        [tensors.pop(f"{block}{part}.{kind}") for part in parts]
                    )
        tensors.setdefault(f"{block}attn.qkv.bias", np.zeros(3 * width))
        tensors.setdefault(f"{block}ls1.gamma", np.ones(width))
        tensors.setdefault(f"{block}ls2.gamma", np.ones(width))
    hidden = tensors["blocks.0.mlp.fc2.weight"].shape[1]
    options = {
        "width": width,
        "depth": depth,
        "heads": _heads(source, width, config),
        "hidden": hidden,
        "patch": patch,
        "grid": grid,
        "registers": len(prefix) - 1,
        "swiglu": len(tensors["blocks.0.mlp.fc1.weight"]) == 2 * hidden,
        "antialias": config.get("model_type") not in ("vit", "dinov2"),
        "epsilon": config.get("layer_norm_eps", 1e-6),
        "native_size": _native_size(config),
    }
    return Recognised("vit", options, tensors)


def _native_size(config: Mapping[str, Any]) -> int:
    """As its card, timm's config or transformers' preprocessor has it. 0 if none does."""
    size = next(filter(None, map(config.get, ("native_size", "input_size", "crop_size", "size"))), 0)
    return max(size.values()) if isinstance(size, Mapping) else size[-1] if isinstance(size, list) else size


def _heads(source: str, width: int, config: Mapping[str, Any]) -> int:
    """The one thing that the tensors do not show."""
    size = re.match("vit_([a-z]+)", config.get("architecture", ""))
    heads = config.get("num_attention_heads") or _TIMM_HEADS.get((size[1] if size else "", width))
    if not heads or width % heads:
        raise Refusal(
            f'{source} does not say how many heads it has. Put "num_attention_heads" in a config.json beside it.'
        )
    return heads
