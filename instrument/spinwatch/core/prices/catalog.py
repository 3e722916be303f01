"""List prices, from the data that ships inside genai-prices, or from its latest update."""

import re
from datetime import UTC, datetime

from genai_prices.data_snapshot import get_snapshot
from genai_prices.data_units import unit_data
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

from spinwatch.core.prices.rates import FREE, MILLION, Rates, Tariff
from spinwatch.core.prices.sellers import Listing, listing
from spinwatch.core.vendors import models

_QUANTITIES = {unit["price_key"]: (name, unit["per"]) for name, unit in unit_data.items()}  # by the key of their rate
_FREE_AT_OPENCODE = re.compile("^big-pickle$|-free$")  # what OpenCode 1.19.5 uses without a key, and lists at $0
_STANDARD_TIERS = ("", "auto", "default", "standard", "normal", "on_demand", "unspecified")
# Where the catalogue lists no rate for a tier: the multiples that LiteLLM 1.114's price list has for nearly every model
_TIER_FACTORS = {"google": {"flex": 0.5, "priority": 1.8}, "aws": {"flex": 0.5, "priority": 1.75}}
# The catalogue bills these as their successors from December on, which by its own note holds only for the Gemini API.
_VERTEX_KEEPS_PRICES_OF = dict.fromkeys(("gemini-2.5-pro", "gemini-2.5-flash"), datetime(2026, 11, 30, tzinfo=UTC))
_VERTEX_HOST = re.compile(r"(.+-)?aiplatform\.(.+\.rep\.)?googleapis\.com")
_REGIONAL_FACTOR = 1.1
_REGIONAL_FROM = {"Claude": (4, 5), "GPT": (5, 4), "Gemini": (3, 1)}  # the first release that costs more in a region


def edition() -> datetime:
    return get_snapshot().timestamp


def tariff(provider: str, server: str, model: str, service_tier: str, when: datetime, region: str) -> Tariff | None:
    server, model, service_tier = server.lower(), model.lower(), service_tier.lower()
    if (provider == "opencode" or server == "opencode.ai") and _FREE_AT_OPENCODE.search(model):
        return FREE
    if not (found := listing(provider, server, model, edition())):
        return None
    listed, on_vertex = found.model, "vertex" in provider or bool(_VERTEX_HOST.fullmatch(server))
    if on_vertex:
        when = min(when, _VERTEX_KEEPS_PRICES_OF.get(listed.id, when))
    if model.endswith("-fast") and "fast" not in listed.id:  # Copilot names the fast mode as a model
        service_tier = "fast"
    price, tier_factor, tier_guess = _at_tier(found, service_tier, when)
    stated = {key: value for key, value in vars(price).items() if value is not None}
    if stated and price.input_mtok is None:
        return None  # sold by the second, page or image
    region_factor, region_guess = _in_region(found, server, region, on_vertex)
    factor = tier_factor * region_factor

    def rates(prompt_tokens: int) -> Rates:
        return Rates(*[rate * factor for rate in _rates(listed, price, prompt_tokens)])

    sizes = sorted({tier.start for value in stated.values() if isinstance(value, TieredPrices) for tier in value.tiers})
    other = {}
    for key in sorted(stated.keys() & _QUANTITIES):
        name, per = _QUANTITIES[key]
        other[name] = _rate(price, key, 0, 0.0) / per * (factor * MILLION if name.endswith("_tokens") else 1)
    per_request = other.get("requests", 0.0)
    return Tariff(
        base=rates(0),
        long_context=tuple((size, rates(size + 1)) for size in sizes),
        per_request=per_request,
        other=other,
        lists_media=found.seller.id == "google" or listed.id.startswith("gpt-image"),
        gap="a search model's fees have no price" * ("-search-" in listed.id and not per_request),
        guess=found.guess or tier_guess or region_guess or "the fee for each request varies" * bool(per_request),
    )


def _at_tier(found: Listing, tier: str, when: datetime) -> tuple[ModelPrice, float, str]:
    """Return the price, a factor for its token rates, and what was assumed."""
    listed, context = found.model, dict.fromkeys(("service_tier", "speed", "processing"), tier)
    variants = [variant for variant in listed.price_variants or () if tier in variant.when.values()]
    if tier in _STANDARD_TIERS or any(not each.constraint or each.constraint.active(when) for each in variants):
        return listed.get_prices(when, context), 1, ""
    if variants:
        price = ModelPrice(**vars(listed.get_prices(when)) | vars(variants[-1].prices))
        return price, 1, f"the {tier} rate of that date is not known"
    factor = _TIER_FACTORS.get(found.seller.id, {}).get(tier, 1)
    return listed.get_prices(when), factor, f"the {tier} tier has no listed rate"


def _in_region(found: Listing, server: str, region: str, on_vertex: bool) -> tuple[float, str]:
    """Return the factor for keeping a call in one region, and what was assumed. A Bedrock id has its own entry."""
    if region and found.seller.id != "aws":
        return _REGIONAL_FACTOR, f"the region {region} has no known rate" * (region != "us")
    family, version = models.model(found.model.id).family, models.release(found.model.id).version
    if family not in _REGIONAL_FROM or version < _REGIONAL_FROM[family] or "preview" in found.model.id:
        return 1, ""
    if server.endswith(".api.openai.com"):
        return _REGIONAL_FACTOR, ""
    if (host := _VERTEX_HOST.fullmatch(server)) and any(host.groups()):
        return _REGIONAL_FACTOR, "Gemini's regional rate is assumed" * (family == "Gemini")
    return 1, "the region on Vertex AI is not known" * (on_vertex and not host)


def _rates(model: ModelInfo, price: ModelPrice, prompt_tokens: int) -> Rates:
    fresh = _rate(price, "input_mtok", prompt_tokens, 0.0)
    output = _rate(price, "output_mtok", prompt_tokens, 0.0)
    # Where the catalogue lacks the long-lived write: it is 2 times the input at Anthropic, and 2.5 times at OpenAI.
    long_write = fresh * (1 if price.cache_write_mtok is None else 2.5 if "gpt" in model.id else 2)
    return Rates(
        input=fresh,
        cache_read=_rate(price, "cache_read_mtok", prompt_tokens, fresh),
        cache_write=_rate(price, "cache_write_mtok", prompt_tokens, fresh),
        long_cache_write=_rate(price, "cache_write_1h_mtok", prompt_tokens, long_write),
        output=output,
        reasoning=_rate(price, "output_reasoning_mtok", prompt_tokens, output),
    )


def _rate(price: ModelPrice, key: str, prompt_tokens: int, default: float) -> float:
    value = getattr(price, key)
    if isinstance(value, TieredPrices):
        value = next((tier.price for tier in reversed(value.tiers) if prompt_tokens > tier.start), value.base)
    return default if value is None else float(value)
