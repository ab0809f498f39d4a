"""`h5studio.transplant`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from h5studio.api.running import carry_out
from h5studio.core.errors import StrPath
from h5studio.ops import transplant as operation


def transplant(
    source: StrPath,
    target: StrPath,
    out: StrPath,
    *,
    pairs: Mapping[str, str] | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    lossy: bool = False,
    force: bool = False,
) -> Path:
    """Write `target`, with every layer's weights that `source` has too, to `out`. Gives its path.

    `pairs` names layers or blocks that are called differently, as `{"old": "new"}` or
    `["old=new"]`, and `keep` those of the target that keep their weights. With `lossy`, a value
    may become zero in the target's narrower type.
    """
    if isinstance(pairs, Mapping):
        pairs = [f"{old}={new}" for old, new in pairs.items()]
    pairs, keep = ([names] if isinstance(names, str) else names for names in (pairs, keep))
    plan = operation.plan(source, target, out, pairs=pairs, keep=keep, lossy=lossy, force=force)
    return carry_out(plan, operation.run).outputs[0]
