"""Prints `small_model_states.json`: the features that PyTorch computes for the prompt in `real.rs`."""

import json
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer

pin = json.loads(Path(__file__).with_name("small_model.json").read_text())
tokenizer = AutoTokenizer.from_pretrained(pin["repository"], revision=pin["revision"])
model = AutoModel.from_pretrained(pin["repository"], revision=pin["revision"], dtype=torch.float32)
parts = ["<|im_start|>user\n", "The tyre has 1 mm of tread.\n", "Is it safe to drive on?", "<|im_end|>\n"]
opening, context, question, closing = (tokenizer.encode(part, add_special_tokens=False) for part in parts)
with torch.inference_mode():
    output = model(torch.tensor([opening + context + question + closing]), output_hidden_states=True)
states = output.hidden_states[pin["layers"]][0, len(opening + context) :]
pooled = [state for part in states.split([len(question), len(closing)]) for state in (part[-1], part.mean(0))]
features = torch.cat([state / state.square().mean().sqrt() for state in pooled])
print(json.dumps([round(value, 2) for value in features.tolist()], separators=(",", ":")))
