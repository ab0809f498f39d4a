"""A Hugging Face folder as one model: its weights or shards, configuration and vocabulary."""

import re
from pathlib import Path

from h5studio.core.source import Source
from h5studio.files.location import files_in, is_file, is_folder
from h5studio.formats.shard_index import is_shard_index
from h5studio.formats.writing import Writer

CONFIGS = ("config.json", "adapter_config.json")
SHARD = re.compile(r"-[0-9]{5}-of-[0-9]{5}")
_WEIGHTS = re.compile(
    r"(model|pytorch_model|diffusion_pytorch_model|adapter_model)"
    rf"(?P<variant>\.\w+)??({SHARD.pattern})?\.(safetensors|bin)(\.index(?P<of>\.\w+)?\.json)?"
)
_USUAL = [
    f"{name}{index}"
    for name in (
        *("model.safetensors", "pytorch_model.bin", "adapter_model.safetensors"),
        *("adapter_model.bin", "diffusion_pytorch_model.safetensors"),
    )
    for index in ("", ".index.json")
]


def weight_files(folder: Path) -> list[Path]:
    """In the order in which Transformers looks for them, and shards last."""

    def rank(file: Path) -> tuple[bool, ...]:
        usual = _WEIGHTS.fullmatch(file.name)
        is_variant = not usual or bool(usual["variant"] or usual["of"])
        is_shard = bool(SHARD.search(file.name))
        return is_shard, is_variant, ".bin" in file.name, file.suffix == ".json"

    files = files_in(folder, "[!.]*", _USUAL)
    found = [file for file in files if _WEIGHTS.fullmatch(file.name)]
    others = [file for file in files if file.suffix == ".safetensors"]
    has_config = any(file.name in CONFIGS for file in files)
    return sorted(found or (others if has_config and len(others) == 1 else []), key=rank)


def recognises(path: Path, head: bytes) -> bool:
    if not head:
        return is_folder(path) and bool(weight_files(path))
    # A file dialog cannot choose a folder, so its configuration stands for it.
    is_config = path.name in CONFIGS and is_file(path) and bool(weight_files(path.parent))
    return is_config or (not head.startswith(b"PK") and is_shard_index(path, head, ".bin"))


def open_source(path: Path) -> Source:
    from h5studio.formats.huggingface.source import FolderSource

    return FolderSource(path)


def writer() -> Writer:
    from h5studio.formats.huggingface.writing import FolderWriter

    return FolderWriter()
