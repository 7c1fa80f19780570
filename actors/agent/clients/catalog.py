"""Windows and prices from the table that litellm bundles, read without importing litellm."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ...models import ModelInfo, Price
from ...rules.claude import CACHE_WRITE_FACTOR, is_claude

CatalogEntry = dict[str, Any]

_LONG_PRICE = re.compile(r"input_cost_per_token_above_(\d+)k_tokens")


# OpenRouter's names for the makers, where the table has others.
_MAKERS = {
    "google": "gemini",
    "mistralai": "mistral",
    "moonshotai": "moonshot",
    "qwen": "dashscope",
    "x-ai": "xai",
    "z-ai": "zai",
}


@cache
def listed(provider: str, model: str) -> CatalogEntry:
    """The table's entry for this model at this provider, or an empty one. Callers share it."""
    package = find_spec("litellm")
    if package is None or package.origin is None:
        return {}
    file = Path(package.origin).with_name("model_prices_and_context_window_backup.json")
    table = msgspec.json.decode(file.read_bytes(), type=dict[str, msgspec.Raw])

    if provider == "openrouter":
        return _exactly(table, provider, model) or _behind_openrouter(table, model)
    return _exactly(table, provider, model)


def _exactly(table: dict[str, msgspec.Raw], provider: str, model: str) -> CatalogEntry:
    if entry := _read(table, f"{provider}/{model}"):
        return entry
    entry = _read(table, model)
    # The table splits some providers by family: bedrock_converse, vertex_ai-language-models.
    owner = re.split(r"-|_converse", entry.get("litellm_provider", ""))[0]
    return entry if owner == provider else {}


def _read(table: dict[str, msgspec.Raw], key: str) -> CatalogEntry:
    entry: CatalogEntry = msgspec.json.decode(table[key]) if key in table else {}
    return _read(table, entry["alias_of"]) if "alias_of" in entry else entry


def _behind_openrouter(table: dict[str, msgspec.Raw], model: str) -> CatalogEntry:
    """The maker's entry for `maker/name:variant`. OpenRouter passes the maker's prices on."""
    plain, _, variant = model.partition(":")
    maker, _, name = plain.partition("/")
    maker = _MAKERS.get(maker, maker)
    entry = (
        _exactly(table, "openrouter", plain)
        or _exactly(table, maker, name)
        or _exactly(table, maker, name.replace(".", "-"))  # claude-haiku-4.5
    )
    if variant == "free":
        return {key: value for key, value in entry.items() if not re.search("cost|pricing", key)}
    return entry


def model_info(
    name: str, entry: CatalogEntry, window: int | None, min_output: int = 1
) -> ModelInfo:
    prices = _prices(entry)
    if is_claude(name):  # the table's price is that of a write for five minutes
        prices = [
            (size, replace(p, cache_write=CACHE_WRITE_FACTOR * p.input)) for size, p in prices
        ]
    return ModelInfo(
        name=name,
        window=window or int(entry.get("max_input_tokens") or ModelInfo(name).window),
        max_output=int(entry.get("max_output_tokens") or 0) or None,
        price=prices[0][1] if prices else None,
        long_prices=tuple(prices[1:]),
        min_output=min_output,
        # An unlisted model is tried with them, and goes on without if its server refuses.
        takes_images=bool(entry.get("supports_vision")) or not entry,
    )


def _prices(entry: CatalogEntry) -> list[tuple[int, Price]]:
    """Each price with the input size above which it applies; none unless all are known."""
    if tiers := entry.get("tiered_pricing"):
        found = {int(tier["range"][0]): _price(tier, "") for tier in tiers if "range" in tier}
    else:
        sizes = [int(match[1]) for key in entry if (match := _LONG_PRICE.fullmatch(key))]
        found = {0: _price(entry, "")}
        found |= {size * 1000: _price(entry, f"_above_{size}k_tokens") for size in sizes}
    prices = [(size, price) for size in sorted(found) if (price := found[size])]
    return prices if len(prices) == len(found) else []


def _price(entry: CatalogEntry, suffix: str) -> Price | None:
    def cost(key: str) -> float | None:
        # The table writes 0 both for "free" and for "nobody knows".
        return entry.get(key + suffix) or entry.get(key) or None

    uncached, output = cost("input_cost_per_token"), cost("output_cost_per_token")
    if uncached is None or output is None:
        return None
    return Price(
        input=uncached,
        output=output,
        cache_read=cost("cache_read_input_token_cost") or uncached,
        cache_write=max(uncached, entry.get("cache_creation_input_token_cost" + suffix) or 0),
    )
