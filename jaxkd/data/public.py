"""Data sets through tensorflow-datasets, without TensorFlow: the public ones, or any that is prepared."""

import functools
import importlib.util
import io
import logging
import os
import struct
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
import tensorflow_datasets as tfds
from PIL import Image

from jaxkd.data.catalogue import PUBLIC
from jaxkd.data.folders import zip_tiles
from jaxkd.data.tiles import Tile
from jaxkd.images.decode import Unreadable
from jaxkd.support import download
from jaxkd.support.cache import cache_folder
from jaxkd.support.errors import Refusal, choose

log = logging.getLogger(__name__)


def tiles(source: str) -> list[Tile]:
    """`source` is a public set's name, `tfds:NAME[:SPLIT]` or a prepared data set's folder."""
    if source in PUBLIC:
        if not importlib.util.find_spec("array_record"):  # it has no Windows build
            raise Refusal(
                f"{source} cannot be prepared on this platform. Download {PUBLIC[source].url}, and set data.path to "
                f"{PUBLIC[source].give}."
            )
        log.info("Data: %s", PUBLIC[source].credit)
        return _read(_prepared(source), source, "", PUBLIC[source].mpp)
    if not source.startswith("tfds:"):
        if not Path(source).expanduser().is_dir():
            choose(PUBLIC, source, "public data set")
        return _read(tfds.builder_from_directory(Path(source).expanduser()), source, "")
    name, _, split = source.removeprefix("tfds:").partition(":")
    try:
        builder = tfds.core.read_only_builder.builder_from_files(name, data_dir=os.environ.get("TFDS_DATA_DIR"))
    except (tfds.core.DatasetNotFoundError, ValueError):
        raise Refusal(f"No TFDS data set {name} is prepared. Set TFDS_DATA_DIR to where it is.") from None
    return _read(builder, source, split)


def _prepared(name: str) -> Any:
    folder = cache_folder("tfds")
    ready = folder / name / "1.0.0"
    with filelock.FileLock(folder / f"{name}.lock"):
        if not ready.exists():
            public = PUBLIC[name]
            archive = cache_folder("downloads") / public.url.rpartition("/")[2]
            download.fetch(public.url, archive, public.checksum, f"set data.path to {public.give}")
            try:
                _builder(name, zip_tiles(archive, public.keep), folder).download_and_prepare(
                    download_config=tfds.download.DownloadConfig(try_download_gcs=False)
                )
            except (Refusal, Unreadable) as error:
                archive.unlink()
                raise Refusal(f"{public.url} arrived damaged ({error}). Run again.") from None
            archive.unlink()  # the prepared copy has all that is wanted of it
    return tfds.builder_from_directory(ready)


def _builder(set_name: str, members: list[Tile], folder: Path) -> Any:
    """TFDS's own Kather builder needs TensorFlow, and it has none for the others."""

    class Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
        name = set_name
        VERSION = tfds.core.Version("1.0.0")

        def _info(self) -> Any:
            features = {
                "image": tfds.features.Image(encoding_format="png"),
                "label": tfds.features.ClassLabel(names=sorted({tile.label for tile in members})),
                "filename": tfds.features.Text(),
            }
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features), citation=PUBLIC[set_name].credit
            )

        def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
            return {"train": self._generate_examples()}

        def _generate_examples(self) -> Iterator[tuple[str, dict[str, Any]]]:
            for tile in members:
                png = io.BytesIO()
                Image.fromarray(tile.pixels()).save(png, "png", compress_level=1)
                yield tile.name, {"image": png.getvalue(), "label": tile.label, "filename": tile.name}

    with tfds.core.utils.temporary_assignment(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True):
        return Builder(data_dir=folder, file_format="array_record")


def _read(builder: Any, source: str, split: str, mpp: float | None = None) -> list[Tile]:
    features, splits = builder.info.features, builder.info.splits
    split = split or ("train" if "train" in splits else next(iter(splits)))
    records = _records(builder, choose(splits, split, f"split of {source} called"))

    def feature(kind: type, usual: str) -> str:
        names = [name for name, each in features.items() if isinstance(each, kind)]
        if usual not in names and len(names) != 1:
            raise Refusal(f"{source} needs one {kind.__name__} feature, or one called {usual}. Use another set.")
        return usual if usual in names else names[0]

    image, label = feature(tfds.features.Image, "image"), feature(tfds.features.ClassLabel, "label")
    parse = tfds.core.example_parser.ExampleParserNp(features.get_serialized_info()).parse_example

    def open_image(read: Callable[[], bytes]) -> io.BytesIO:
        return io.BytesIO(parse(read())[image])

    found = []
    for number, read in enumerate(records):
        example = parse(read())
        filename = example.get("filename", example.get("file_name"))
        name = f"{split}/{number}" if filename is None else filename.decode()
        class_name = features[label].int2str(int(example[label])) if example[label] >= 0 else ""
        found.append(Tile(f"{source}/{name}", name, functools.partial(open_image, read), class_name, mpp=mpp))
    return sorted(found, key=lambda tile: tile.name)


def _records(builder: Any, split: Any) -> list[Callable[[], bytes]]:
    """A reader for each serialised example."""
    if builder.info.file_format in (None, tfds.core.FileFormat.TFRECORD):
        return [read for path in split.filepaths for read in _tfrecords(Path(path))]
    raw = builder.as_data_source(split.name, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES)
    lock = threading.Lock()

    def read(index: int) -> bytes:
        with lock:
            return raw[index]

    return [functools.partial(read, index) for index in range(len(raw))]


def _tfrecords(path: Path) -> Iterator[Callable[[], bytes]]:
    """TFDS reads this format only through TensorFlow. A record is a length, a checksum, data and a checksum."""

    def read(offset: int, length: int) -> bytes:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)

    offset, end = 0, path.stat().st_size
    while offset < end:
        (length,) = struct.unpack("<Q", read(offset, 8))
        yield functools.partial(read, offset + 12, length)
        offset += length + 16
