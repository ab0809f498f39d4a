"""Making a merged network work again: layer by layer, from what its own earlier layers give.

Each kernel is solved for the mean of what the aligned folds give there, and each
BatchNormalization measures its statistics again.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from h5studio.core import progress
from h5studio.core.errors import RefusedError
from h5studio.models.alignment.products import Product, paths_of, products_of
from h5studio.models.alignment.sample import Sample
from h5studio.models.records import Layer, Port
from h5studio.models.running.invocation import Array, Invocation, Tensor
from h5studio.models.running.network import Network, Step, Values
from h5studio.models.running.preparing import weights_of
from h5studio.models.running.table import RULES

_RIDGE = 1e-3  # of the features' mean variance
_SCARCITY = 0.1  # more ridge, for each feature per place
_TARGET_VALUES = 80_000_000  # for the whole network
_FEATURE_VALUES = 16_000_000  # for one product
_PLACES = (512, 32_768)
_TINY = 1e-12


@dataclass(eq=False)
class _Site:
    """One use of a product, or else of a BatchNormalization, and what the folds give there."""

    leaf: int  # among the calls that a step makes
    paths: tuple[str, ...]  # of what it changes
    product: Product | None = None
    norm: Layer | None = None  # the BatchNormalization itself, or one that alone takes the product
    places: int = 0
    sums: dict[str, Any] = field(default_factory=dict)  # over the folds, each by its share

    def add(self, share: float, **values: Array) -> None:
        for name, value in values.items():
            self.sums[name] = self.sums.get(name, 0) + share * value

    @property
    def scale(self) -> Any:
        """The folds' usual scale in `norm`. Their signs may differ, and must not cancel."""
        return np.where(self.sums["scale"] < 0, -1, 1) * self.sums["size"]


def refit(
    merged: Network,
    folds: Iterable[tuple[float, Network]] | None,
    sample: Sample,
    changeable: Collection[str],
) -> Network:
    """`folds` are aligned, with shares that add up to one. Without them, only measures."""
    sites = _sites(merged, sample, changeable, fits=folds is not None)
    if not any(sites.values()):
        return merged
    with np.errstate(all="ignore"):
        for share, fold in folds or ():
            progress.begin(f"Running {fold.file.name}", sample.count, "rows")
            _listen(fold, share, sites, sample)
        uses = Counter(site.paths for own in sites.values() for site in own)
        merged = _sweep(merged, sites, sample)
        if max(uses.values()) > 1:
            # A shared layer has changed since the layers after its first use were fitted.
            single = {key: [s for s in own if uses[s.paths] == 1] for key, own in sites.items()}
            merged = _sweep(merged, single, sample)
    return merged


def _leaves(network: Network, use: Invocation) -> Iterator[Invocation]:
    """The call itself, or those that it makes of the layers that it wraps."""
    if not use.layer.wrapped:
        yield use
        return
    calls = []

    def spy(layer: Layer, args: Any, keywords: Mapping[str, Any]) -> list[Tensor]:
        calls.append((layer, args, keywords))
        return use.apply(layer, args, keywords)

    RULES[use.layer.kind].function(replace(use, apply=spy))
    for layer, args, keywords in calls:
        if layer.graph:
            inner = replace(network, graph=layer.graph)
            values = inner.start(args)
            for step in inner.steps:
                yield from _leaves(inner, inner.bind(step, values))
                inner.advance(step, values)
        else:
            own = weights_of(layer, network.weights, network.keras)
            inside = replace(use, layer=layer, args=args, keywords=keywords, weights=own)
            yield from _leaves(network, inside)


_Sites = dict[tuple[str, int], list[_Site]]


def _sites(network: Network, sample: Sample, changeable: Collection[str], *, fits: bool) -> _Sites:
    takers: dict[Port, list[Layer]] = {port: [Layer("")] for port in network.graph.outputs}
    for layer, number in network.steps:
        for port in layer.calls[number].inputs:
            takers.setdefault(port, []).append(layer)
    values = network.start([x[:1] for x in sample.batches[0]])
    sites: _Sites = {}
    for step in network.steps:
        own = sites[step[0].name, step[1]] = []
        for leaf, use in enumerate(_leaves(network, network.bind(step, values))):
            if use.layer.kind == "BatchNormalization":
                own.append(_Site(leaf, tuple(paths_of(use).values()), norm=use.layer))
            for product in products_of(use) if fits else ():
                paths = tuple(filter(None, (*product.kernels, product.bias)))
                after, *others = takers.get(Port(step[0].name, step[1]), [Layer("")])
                is_normalized = (
                    product.is_last
                    and not (others or step[0].wrapped or len(step[0].calls) > 1)
                    and use.get("activation", "linear") == "linear"
                    and _is_per_channel(after, use, paths_in=changeable)
                )
                own.append(_Site(leaf, paths, product, after if is_normalized else None))
        own[:] = [site for site in own if site.paths and all(p in changeable for p in site.paths)]
        network.advance(step, values)
    fitted = [(site, site.product) for own in sites.values() for site in own if site.product]
    most = np.clip(_TARGET_VALUES // max(1, sum(product.width for _, product in fitted)), *_PLACES)
    uses = Counter(site.paths for site, _ in fitted)
    for site, product in fitted:
        features = product.matrix(network.weights)[..., 0].size
        site.places = max(1, int(min(most, _FEATURE_VALUES // features // uses[site.paths])))
    return sites


def _is_per_channel(after: Layer, use: Invocation, paths_in: Collection[str]) -> bool:
    """Whether this is a BatchNormalization along the channels, which will be fitted too."""
    own = [1] if use.is_channels_first else [-1, use.first.values.ndim - 1]
    return (
        after.kind == "BatchNormalization"
        and len(after.calls) == 1
        and any(after.options.get("axis", -1) in (axis, [axis]) for axis in own)
        and all(weight.path in paths_in for weight in after.weights)
    )


def _scale_of(network: Network, norm: Layer) -> Any:
    weights = weights_of(norm, network.weights, network.keras)
    spread = np.sqrt(weights["moving_variance"].astype("f8") + norm.options.get("epsilon", 1e-3))
    return (weights.get("gamma", 1) / spread).reshape(-1)


def _moments(use: Invocation) -> Array:
    """For each channel: how many values, their sum, and the sum of their squares."""
    axes = use.axes()
    x = np.moveaxis(use.x, axes, range(-len(axes), 0))
    if use.mask is not None and use.mask.shape == x.shape[:-1]:
        x = x[use.mask]
    x = x.reshape(-1, use.weights["moving_mean"].size)
    squares = np.einsum("ij,ij->j", x, x, dtype="f8")
    return np.stack([np.full(x.shape[1], len(x)), x.sum(0, "f8"), squares])


def _mean_and_variance(parts: list[Array]) -> tuple[Array, Array]:
    count, total, squares = np.sum(parts, 0)
    return total / count, np.maximum(squares / count - (total / count) ** 2, 0)


def _observed(site: _Site, use: Invocation, sample: Sample, batch: int) -> Array:
    if not site.product:
        return _moments(use)
    return site.product.features(use, partial(sample.pick, batch, site.places))


def _listen(fold: Network, share: float, sites: _Sites, sample: Sample) -> None:
    """Add what one fold gives at each site."""
    heard: dict[_Site, list[Array]] = {}
    for batch, inputs in enumerate(sample.batches):
        values = fold.start(inputs)
        for step in fold.steps:
            own = sites[step[0].name, step[1]]
            for leaf, use in enumerate(_leaves(fold, fold.bind(step, values)) if own else ()):
                for site in (site for site in own if site.leaf == leaf):
                    found = _observed(site, use, sample, batch)
                    if site.product:
                        matrix = site.product.matrix(fold.weights)
                        found = found @ matrix[:, :-1] + matrix[:, -1:]
                    heard.setdefault(site, []).append(found)
            fold.advance(step, values)
        progress.advance(len(inputs[0]))
    for site in list(heard):
        parts = heard.pop(site)
        scale = _scale_of(fold, site.norm) if site.norm else np.ones(1)
        site.add(share, scale=scale, size=np.abs(scale))
        if site.product:
            by_group = scale.reshape(site.product.groups if site.norm else 1, 1, -1).astype(
                fold.dtype
            )
            matrix = site.product.matrix(fold.weights)
            site.add(share, target=np.concatenate(parts, 1) * by_group, prior=matrix * by_group)
        elif site.norm:
            weights = weights_of(site.norm, fold.weights, fold.keras)
            mean, variance = _mean_and_variance(parts)
            centre = (mean - weights["moving_mean"].ravel()) * scale + np.ravel(
                weights.get("beta", 0)
            )
            site.add(share, centre=centre, spread=np.sqrt(variance) * np.abs(scale))


def _sweep(network: Network, sites: _Sites, sample: Sample) -> Network:
    """All batches go through one layer before any goes through the next."""
    progress.begin("Fitting the result to the data", len(network.steps), "layers")
    states = [network.start(inputs) for inputs in sample.batches]
    left = Counter(site.paths for own in sites.values() for site in own)
    earlier: dict[tuple[str, ...], list[tuple[_Site, list[Array]]]] = {}
    for step in network.steps:
        for site in sites[step[0].name, step[1]]:
            for _ in range(site.product.passes if site.product else 1):
                uses = (_leaf(network, step, values, site) for values in states)
                parts = [_observed(site, use, sample, at) for at, use in enumerate(uses)]
                seen = [*earlier.get(site.paths, ()), (site, parts)]
                if site.product:
                    changes = site.product.weights(_solved(seen), network.weights)
                else:
                    changes = _measured(network, _leaf(network, step, states[0], site), seen)
                if not all(np.isfinite(values).all() for values in changes.values()):
                    raise RefusedError(
                        f"layer {step[0].name!r} gets NaN or infinite values on this data",
                        file=network.file,
                        advice="Leave out any fold that holds them, and check the data's scale",
                    )
                network = network.with_weights(changes)
            left[site.paths] -= 1
            earlier[site.paths] = seen if left[site.paths] else []
        for values in states:
            network.advance(step, values)
        progress.advance()
    return network


def _leaf(network: Network, step: Step, values: Values, site: _Site) -> Invocation:
    return next(islice(_leaves(network, network.bind(step, values)), site.leaf, None))


def _solved(seen: list[tuple[_Site, list[Array]]]) -> Any:
    """Ridge regression, drawn towards the folds' mean where the rows say little."""
    site = seen[0][0]
    assert site.product
    scale = site.scale.reshape(site.product.groups if site.norm else 1, 1, -1)
    scale = np.where(scale == 0, 1, scale)
    x = np.concatenate([part for _, parts in seen for part in parts], 1, dtype="f8")
    matrix = site.sums["prior"] / scale
    y = np.concatenate([each.sums["target"] for each, _ in seen], 1) / scale
    y -= x @ matrix[:, :-1] + matrix[:, -1:]
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        return np.full_like(matrix, np.nan)
    # A BatchNormalization takes up any constant, as a bias does.
    is_centred = bool(site.product.bias or site.norm)
    x_mean, y_mean = (z.mean(1, keepdims=True) * is_centred for z in (x, y))
    x -= x_mean
    y -= y_mean
    _, places, features = x.shape
    is_wide = features > places
    turned = x.swapaxes(1, 2)
    gram = x @ turned if is_wide else turned @ x
    diagonal = np.einsum("gii->gi", gram)
    diagonal += diagonal.sum(1, keepdims=True) * (_RIDGE / features + _SCARCITY / places) + _TINY
    change = turned @ np.linalg.solve(gram, y) if is_wide else np.linalg.solve(gram, turned @ y)
    return matrix + np.concatenate([change, y_mean - x_mean @ change], 1)


def _measured(
    network: Network, use: Invocation, seen: list[tuple[_Site, list[Array]]]
) -> dict[str, Array]:
    """New statistics; and after a refit, the scale and shift that give what the folds give."""
    mean, variance = _mean_and_variance([part for _, parts in seen for part in parts])
    found, site = {"moving_mean": mean, "moving_variance": variance}, seen[0][0]
    if site.sums:
        centres, spreads = (
            np.array([s.sums[key] for s, _ in seen]) for key in ("centre", "spread")
        )
        counts = [sum(part[0, 0] for part in parts) for _, parts in seen]
        centre = np.average(centres, 0, counts)
        spread = np.sqrt(np.average(spreads**2 + (centres - centre) ** 2, 0, counts))
        now = np.abs(site.scale) * np.sqrt(variance)
        gain = (spread + 1e-4) / (now + 1e-4)
        scale, epsilon = site.scale * gain, use.get("epsilon", 1e-3)
        found |= {"gamma": scale * np.sqrt(variance + epsilon), "beta": centre}
        # Without a scale or a shift of its own, only the statistics can stand in for them.
        if "gamma" not in use.weights:
            found["moving_variance"] = np.maximum(scale**-2 - epsilon, 0)
        if "beta" not in use.weights:
            found["moving_mean"] = mean - np.where(scale == 0, 0, centre / scale)
    paths = paths_of(use)
    return {
        paths[role]: values.reshape(network.weights[paths[role]].shape)
        for role, values in found.items()
        if role in paths
    }
