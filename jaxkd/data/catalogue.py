"""The public data sets that can be named in a config."""

from typing import NamedTuple


class PublicSet(NamedTuple):
    url: str
    checksum: str | None
    mpp: float
    credit: str
    keep: str = ""  # a pattern for the wanted members of the archive
    give: str = "the zip"  # what `data.path` should name, when the archive is fetched by hand


_KATHER_2019 = "Kather, Halama and Marx 2018, Zenodo 1214456"

PUBLIC = {
    "kather16": PublicSet(
        "https://zenodo.org/record/53169/files/Kather_texture_2016_image_tiles_5000.zip",
        "sha256:936d0b95ae0f04f1f7b18a2b7e8c55776c3e887d102f645bcee752d1a6626a32",
        0.495,
        "Kather et al. 2016, Zenodo 53169, CC BY 4.0",
    ),
    "nct_crc_he_100k": PublicSet(
        "https://zenodo.org/records/1214456/files/NCT-CRC-HE-100K.zip",
        "md5:6fd702d11df6292bc054397ae038a464",
        0.5,
        _KATHER_2019,
    ),
    "crc_val_he_7k": PublicSet(
        "https://zenodo.org/records/1214456/files/CRC-VAL-HE-7K.zip",
        "md5:2fd1651b4f94ebd818ebf90ad2b6ce06",
        0.5,
        _KATHER_2019,
    ),
    "bach": PublicSet(
        "https://zenodo.org/records/3632035/files/ICIAR2018_BACH_Challenge.zip",
        None,
        0.42,
        "Aresta et al. 2019, Zenodo 3632035, CC BY-NC-ND 4.0",
        keep=r"(^|/)Photos/(Benign|InSitu|Invasive|Normal)/",
        give="its unpacked Photos folder",
    ),
}
