"""The two pretrained encoders, run by PyTorch, with their outputs kept on disk."""

import json
import shelve
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

ROOT = Path(__file__).parent.parent
ASSETS = ROOT / "src/verify/embedded/assets"
PINS = json.loads((ASSETS / "models.json").read_text())
BATCH = 24

Array = NDArray[Any]


def folder(role: str) -> Path:
    """The pinned files of the `reader` or the `judge`."""
    pin = PINS[role]
    return Path(
        snapshot_download(pin["repository"], revision=pin["revision"], allow_patterns=["*.json", "model.safetensors"])
    )


def _cached(role: str, inputs: list[tuple[str, ...]], load: Any, pool: Callable[[Any, Any], torch.Tensor]) -> Array:
    store = ROOT / "target/training"
    store.mkdir(parents=True, exist_ok=True)
    with shelve.open(str(store / f"{PINS[role]['revision']}-{'-'.join(map(str, PINS[role]['layers']))}")) as cache:
        missing = sorted({texts for texts in inputs if repr(texts) not in cache}, key=lambda texts: len(repr(texts)))
        if missing:
            tokenizer = AutoTokenizer.from_pretrained(folder(role))
            model = load.from_pretrained(folder(role), dtype=torch.float32)
        for start in range(0, len(missing), BATCH):
            batch = missing[start : start + BATCH]
            columns = map(list, zip(*batch, strict=True))
            tokens = tokenizer(*columns, return_tensors="pt", padding=True, return_token_type_ids=True)
            with torch.inference_mode():
                rows = pool(tokens, model(**tokens, output_hidden_states=True))
            for texts, row in zip(batch, rows, strict=True):
                cache[repr(texts)] = row.numpy().copy()
        return np.array([cache[repr(texts)] for texts in inputs])


def _mean(states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def read(sentences: list[str]) -> tuple[Array, Array]:
    """For each sentence, its mean states at the pinned layers, and its embedding of length one."""

    def pool(tokens: Any, output: Any) -> torch.Tensor:
        layers = [output.hidden_states[layer] for layer in (*PINS["reader"]["layers"], -1)]
        return torch.cat([_mean(layer, tokens.attention_mask) for layer in layers], 1)

    rows = _cached("reader", [(text,) for text in sentences], AutoModel, pool)
    *states, meaning = np.split(rows, len(PINS["reader"]["layers"]) + 1, axis=1)
    return np.hstack(states), meaning / np.linalg.norm(meaning, axis=1, keepdims=True)


def judge(pairs: list[tuple[str, ...]]) -> Array:
    """For each (facts, judgment), the judgment's mean states at the pinned layers, then the three NLI logits."""

    def pool(tokens: Any, output: Any) -> torch.Tensor:
        second = tokens.token_type_ids * tokens.attention_mask
        states = [_mean(output.hidden_states[layer], second) for layer in PINS["judge"]["layers"]]
        return torch.cat([*states, output.logits], 1)

    return _cached("judge", pairs, AutoModelForSequenceClassification, pool)
