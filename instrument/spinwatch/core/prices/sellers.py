"""Which entry of genai-prices a call is priced by: who sold it, and under which name they list its model."""

import re
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from genai_prices.data_snapshot import find_provider_by_id, get_snapshot
from genai_prices.types import ModelInfo, Provider

from spinwatch.core.vendors import models

# LiteLLM, LangChain and Pydantic AI put the seller before the model. `ft:` is no seller: a fine-tune has its own price.
_ROUTE = re.compile(r"(?!ft:)([a-z_-]+)[/:](.+)")
_PROVIDER_IDS = {"azure.ai.openai": "azure", "azure.ai.inference": "azure", "x_ai": "x-ai", "gcp.gen_ai": "google"}
_API_FLAVOURS = ("openai", "anthropic")  # many services speak these, and senders then name the API, not the service
_BEDROCK_ID = re.compile(
    r"(?:bedrock\w*[/:](?:[\w-]+/)?|arn:aws\S*/)?(?:(?P<region>global|us-gov|apac|[a-z]{2})\.)?"
    r"(?P<model>(?:anthropic|amazon|meta|mistral|cohere|ai21|deepseek|openai|qwen|writer|google|nvidia)\.[a-z].*)"
)


class Listing(NamedTuple):
    seller: Provider
    model: ModelInfo
    guess: str = ""  # a few words on why these may not be the rates that were paid


@lru_cache(maxsize=4096)
def listing(provider: str, server: str, model: str, edition: datetime) -> Listing | None:
    """`edition` is that of the catalogue, so that an update empties the cache."""
    if bedrock := _BEDROCK_ID.fullmatch(model):  # whoever the sender says it called
        return _on_bedrock(bedrock["region"], bedrock["model"])
    route, name = routed.groups() if (routed := _ROUTE.fullmatch(model)) else ("", model)
    if not model or models.is_local(provider, server, model):
        return None
    host = next((each for each in get_snapshot().providers if re.match(each.api_pattern, f"https://{server}/")), None)
    bare, named = name.rpartition("/")[2], _seller(_PROVIDER_IDS.get(provider, provider))
    names, closed = [model, name, bare, models.spelled(bare)], models.model(bare).closed
    if seller := host or (named if named and named.id not in _API_FLAVOURS else None):
        sellers, makers = [seller], _makers(bare) if closed else []
    else:  # Nothing says who was paid, unless the model's name does.
        sellers, makers = [each for each in (named, _seller(route)) if each], _makers(bare)
    if not (found := _find(names, bare, sellers + makers)):
        return None
    is_named = any(found.seller is each for each in sellers)
    if seller and seller.id == "aws" and not is_named:
        return found._replace(guess="the region on Bedrock is not known")
    # Anyone may serve open weights, at a price of their own, and OpenAI does not serve its own.
    if closed or host or (is_named and not server and not (found.seller.id == "openai" and "oss" in bare)):
        return found
    return found._replace(guess=f"the price of {bare} at its host is not known")


def _find(names: list[str], bare: str, sellers: list[Provider]) -> Listing | None:
    for seller in sellers:
        for name in names:
            if listed := seller.find_model(name, all_providers=get_snapshot().providers):
                return Listing(seller, listed)
    return _nearest(
        bare, [(each.id.rpartition("/")[2], Listing(seller, each)) for seller in sellers for each in seller.models]
    )


def _on_bedrock(region: str | None, model: str) -> Listing | None:
    """All regions but `global` cost the same, and the catalogue names only some."""
    if not (aws := _seller("aws")):
        return None
    is_global = region == "global"
    if listed := aws.find_model(f"{'global' if is_global else 'us'}.{model}"):
        return Listing(aws, listed)
    alike = [each for each in aws.models if each.id.startswith("global") == is_global]
    return _nearest(model.partition(".")[2], [(each.id.rpartition(".")[2], Listing(aws, each)) for each in alike])


def _nearest(name: str, listed: list[tuple[str, Listing]]) -> Listing | None:
    """Find the same release in another spelling, or else the latest earlier one of its line, or else the next."""
    wanted = models.release(name)
    releases = [(release, entry) for id_, entry in listed if (release := models.release(id_)).version]
    if not (wanted.version and wanted.line) or name.startswith("ft:"):
        return None
    related = [pair for pair in releases if pair[0].line == wanted.line]
    # A closed model may add a word to a line, as `-spark` does, or start one. With open weights, that is often a size.
    for length in range(len(wanted.line) - 1, 0, -1) if models.model(name).closed else ():
        start = wanted.line[:length]
        related = related or [pair for pair in releases if (pair[0].line if length > 1 else pair[0].line[:1]) == start]
    if not related:
        return None
    earlier = [pair for pair in related if pair[0].version <= wanted.version]
    release, nearest = (max if earlier else min)(earlier or related, key=lambda pair: pair[0].version)
    is_same = release == wanted and not models.DATE.search(models.spelled(name))
    return nearest if is_same else nearest._replace(guess=f"{name} is priced as {nearest.model.id}")


def _seller(name: str) -> Provider | None:
    return find_provider_by_id(get_snapshot().providers, name) if name else None


def _makers(name: str) -> list[Provider]:
    maker = models.model(name).maker
    return [
        each
        for each in get_snapshot().providers
        if each.id == maker or (each.model_match and each.model_match.is_match(name))
    ]
