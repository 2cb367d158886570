"""What model cards say and weights' files do not, for the pathology foundation models."""

import re
from typing import Any, NamedTuple

from jaxkd.models.network import IMAGENET_MEAN, IMAGENET_STD


class Card(NamedTuple):
    repository: str
    heads: int
    licence: str
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    size: int = 224


_HALF = (0.5, 0.5, 0.5)
_OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
_HIBOU = (0.7068, 0.5755, 0.722), (0.195, 0.2316, 0.1816)
CARDS = {
    "UNI": Card("MahmoodLab/UNI", 16, "CC BY-NC-ND 4.0"),
    "UNI2-h": Card("MahmoodLab/UNI2-h", 24, "CC BY-NC-ND 4.0"),
    "Virchow2": Card("paige-ai/Virchow2", 16, "CC BY-NC-ND 4.0"),
    "Phikon-v2": Card("owkin/phikon-v2", 16, "Owkin's non-commercial licence"),
    "H-optimus-0": Card("bioptimus/H-optimus-0", 24, "Apache 2.0", *_OPTIMUS),
    "Midnight": Card("kaiko-ai/midnight", 24, "MIT", _HALF, _HALF),
    "Hibou": Card("histai/hibou-b", 12, "Apache 2.0", *_HIBOU),
    "Hibou-L": Card("histai/hibou-L", 16, "Apache 2.0", *_HIBOU),
}
_IMAGENET_TERMS = "; trained on ImageNet, whose own terms are for non-commercial research"
_USUAL_LICENCES = {
    r"timm/resnet\d+\.tv_in1k": f"BSD 3-Clause{_IMAGENET_TERMS}",
    r"timm/(resnext50_32x4d\.a1h|mobilenetv2_100\.ra|mobilenetv3_small_100\.lamb)_in1k": f"Apache 2.0{_IMAGENET_TERMS}",
    "facebook/dinov2-small": "Apache 2.0",
}
# Relatives that share a normalisation, by a word in their names.
_FAMILIES = {"kaiko": (_HALF, _HALF), "hoptimus": _OPTIMUS, "hibou": _HIBOU}


def card_for(name: str) -> Card | None:
    """By a short name or a repository's, in any case."""
    spellings = {_plain(each): card for short, card in CARDS.items() for each in (short, *_ends(card.repository))}
    return spellings.get(_plain(name))


def licence_of(name: str) -> tuple[str, str] | None:
    """A repository and its licence, for the models that jaxkd knows by name."""
    if card := card_for(name):
        return card.repository, card.licence
    return next(((name, licence) for known, licence in _USUAL_LICENCES.items() if re.fullmatch(known, name)), None)


def stated(name: str) -> dict[str, Any]:
    """What is known of a model by its name, as its config would have it."""
    if card := card_for(name):
        return {"mean": card.mean, "std": card.std, "num_attention_heads": card.heads, "native_size": card.size}
    return next(
        (dict(zip(("mean", "std"), own, strict=True)) for word, own in _FAMILIES.items() if word in _plain(name)), {}
    )


def _ends(repository: str) -> tuple[str, ...]:
    """As a download's folder may be called."""
    return repository, repository.partition("/")[2], f"models--{repository}"


def _plain(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())
