"""Writes the installed genai-prices package's list as the JSON that Spine bundles. `scripts/update-prices` runs it."""

import dataclasses
import datetime
import importlib.metadata
import json
import pathlib
from decimal import Decimal

from genai_prices.data import providers
from genai_prices.types import ModelPrice

# The providers whose models are in the excerpt. `src/list.rs` names the same ones.
MAKERS = {"anthropic", "google", "openai"}
PROVIDER_KEYS = ["id", "name", "model_match", "provider_match", "fallback_model_providers"]
MODEL_KEYS = ["id", "match", "prices", "price_variants"]


def fields(value, keys):
    # `or` and `and` are keywords, so their fields end in an underscore.
    return {key.rstrip("_"): getattr(value, key) for key in keys if getattr(value, key) is not None}


def plain(value):
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, ModelPrice):
        return fields(value, [key for key in vars(value) if not key.startswith("_")])
    return fields(value, [field.name for field in dataclasses.fields(value)])


def compact(value):
    # A class of every script's digits takes 50 KB to compile.
    return json.dumps(value, default=plain, separators=(",", ":")).replace(r"\\d", "[0-9]")


def entry(provider, models):
    # Spine finds no provider by its URL, and each real pattern is a regex to compile.
    head = compact({**fields(provider, PROVIDER_KEYS), "api_pattern": "-"})
    lines = ",".join("\n  " + compact(fields(model, MODEL_KEYS)) for model in models)
    return f'{head[:-1]},"models":[{lines}]}}'


def write(name, wanted):
    entries = [entry(provider, provider.models if wanted(provider) else []) for provider in providers]
    pathlib.Path(name).write_text("[\n" + ",\n".join(entries) + "\n]\n")


write("prices.json", lambda provider: True)
write("makers.json", lambda provider: provider.id in MAKERS)
pathlib.Path("VERSION").write_text(f"genai-prices {importlib.metadata.version('genai-prices')}\n")
