"""Fetching published weights, and presenting them as one of zoo's weights files."""

import json
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from zoo.datasets import Preprocessing, imagenet
from zoo.datasets.cache import home
from zoo.datasets.messages import note
from zoo.errors import ZooError
from zoo.files import writing
from zoo.models.pretrained import Pretrained
from zoo.weights import Arrays, Header, Weights

FILE = "model.safetensors"
DTYPES = {"F32": "<f4", "I64": "<i8"}
# timm stores VGG's first two linear layers as convolutions.
LINEAR_PREFIX = "classifier."


def _cache() -> Path:
    return home() / "pretrained"


def location(entry: Pretrained) -> Path:
    """Where huggingface_hub puts the file. Knowing it spares the import, and any request."""
    folder = "models--" + entry.repository.replace("/", "--")
    return _cache() / folder / "snapshots" / entry.revision / FILE


def read_pretrained(entry: Pretrained) -> Weights:
    """The weights, downloaded if this is their first use."""
    path = location(entry)
    if not path.is_file():
        _download(entry)
    arrays = {entry.rename(name): array for name, array in _mapped(path).items()}
    for name, array in arrays.items():
        if name.startswith(LINEAR_PREFIX) and array.ndim == 4:
            arrays[name] = array.reshape(len(array), -1)
    preprocessing = Preprocessing(
        image_shape=(3, entry.size, entry.size),
        mean=entry.mean,
        std=entry.std,
        resize="crop",
        crop_fraction=entry.crop_fraction,
        interpolation=entry.interpolation,
    )
    recipe = {"model": entry.model, "data": "imagenet", "batch_size": 32, "precision": "fp32"}
    header = Header(recipe=recipe, classes=imagenet.names(), preprocessing=preprocessing)
    return Weights(header, arrays)


def _mapped(path: Path) -> Arrays:
    """The file's arrays, read as they are used: safetensors itself would copy them all first.

    Writing to them leaves the file as it is, and nothing ever rewrites a cached file.
    """
    try:
        with safe_open(path, framework="np"):  # This checks every offset.
            content = np.asarray(np.memmap(path, np.uint8, "c"))
    except (OSError, SafetensorError) as error:
        raise ZooError(
            f"Cannot read {path} ({error}). Delete {path.parents[2]} to download it again."
        ) from error
    start = 8 + int.from_bytes(content[:8], "little")
    entries = json.loads(content[8:start].tobytes())
    entries.pop("__metadata__", None)
    # The data of an old file is unaligned. Read whole, it is held once; mapped and copied, twice.
    data = np.fromfile(path, np.uint8, offset=start) if start % 4 else content[start:]
    arrays = {}
    for name, entry in entries.items():
        flat = data[slice(*entry["data_offsets"])].view(DTYPES[entry["dtype"]])
        arrays[name] = np.require(flat, requirements="A").reshape(entry["shape"])
    return arrays


def _download(entry: Pretrained) -> None:
    from huggingface_hub import hf_hub_download

    with writing(_cache(), "Set ZOO_HOME to a folder that you can write to."):
        _cache().mkdir(parents=True, exist_ok=True)
    note(f"Downloading {entry.repository} into {_cache()}")
    try:
        hf_hub_download(entry.repository, FILE, revision=entry.revision, cache_dir=_cache())
    except Exception as error:  # Its HTTP library, and so its errors, differ between versions.
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ZooError(
            f"Cannot download {entry.repository}: {cause}\nCheck the connection and the free "
            f"space, or copy that repository's {FILE} from another machine to {location(entry)}"
        ) from error
