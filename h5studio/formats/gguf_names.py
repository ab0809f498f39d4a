"""The names in Transformers of the tensors that llama.cpp renames as it converts a model.

Only architectures whose values it otherwise leaves as they are belong here. Gemma does not:
its converter adds 1 to each norm.
"""

import re
from collections.abc import Mapping

from h5studio.core.computation import Counterpart

_ARCHITECTURES = ("llama", "qwen2", "qwen3")
_OUTER = {"token_embd": "embed_tokens", "output_norm": "norm", "output": "lm_head"}
_IN_BLOCK = {
    "attn_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "attn_output": "self_attn.o_proj",
    **{f"attn_{part}": f"self_attn.{part}_proj" for part in "qkv"},
    **{f"attn_{part}_norm": f"self_attn.{part}_norm" for part in "qk"},
    **{f"ffn_{part}": f"mlp.{part}_proj" for part in ("gate", "up", "down")},
}
_NAME = re.compile(r"/(?:blk\.([0-9]+)\.)?(\w+)\.(weight|bias)")


def original_of(path: str, architecture: str, heads: Mapping[str, int]) -> Counterpart | None:
    """`heads` has the number of them for "q" and "k"."""
    found = _NAME.fullmatch(path)
    if not found or architecture not in _ARCHITECTURES:
        return None
    block, part, role = found.groups()
    module = (_IN_BLOCK if block else _OUTER).get(part)
    count = heads.get(part.removeprefix("attn_")) if architecture == "llama" else None
    if not module or (count is not None and count <= 0):
        return None
    name = f"layers.{block}.{module}.{role}" if block else f"{module}.{role}"
    return Counterpart((f"/model.{name}", f"/{name}"), heads=count or 0)
