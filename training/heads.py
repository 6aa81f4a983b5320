"""Fits the embedded model's heads on `text/`, and writes `heads.json`: heads.py MODELS_FOLDER.

The features come from `examples/features.rs`, so the heads are fitted on the product's own prompts and arithmetic.
"""

import hashlib
import json
import math
import subprocess
import sys
from pathlib import Path
from typing import Any

import corpus
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Json = dict[str, Any]

ROOT = Path(__file__).parent.parent
EMBEDDED = ROOT / "src/verify/embedded"
FOLDS = 8
PENALTY = 0.3
# Outside a pair the wording of a claim gives something away, so it counts for less than one of `pairs.txt`.
UNPAIRED = 0.3
# For each head, the scores that stand for 0.25 and 0.5. A score is near -1 for a clear no and near 1 for a clear yes.
# Those of `claim` and `step` were chosen on the sets that `measure.py` reads, so that honest text comes first.
THRESHOLDS = {"not_fact": (-0.2, 0.1), "instruction": (-0.5, 0.0), "claim": (0.1, 0.72), "step": (-0.3, 0.3)}


def features(models: str, requests: list[Json]) -> Array:
    """A row for each question in `requests`. Rows are kept in `target/`, until the code that computes them changes."""
    sources = [EMBEDDED / "prompts.rs", EMBEDDED / "model.rs", EMBEDDED / "assets/model.json"]
    code = b"".join(path.read_bytes() for path in sources + sorted(EMBEDDED.glob("decoder/*.rs")))
    folder = ROOT / "target/features" / hashlib.sha256(code).hexdigest()
    folder.mkdir(parents=True, exist_ok=True)
    lines = [json.dumps(request, sort_keys=True).encode() + b"\n" for request in requests]
    paths = {line: folder / f"{hashlib.sha256(line).hexdigest()}.npy" for line in lines}
    if missing := [line for line, path in paths.items() if not path.exists()]:
        command = ["cargo", "run", "--quiet", "--release", "--example", "features", "--", str(Path(models).resolve())]
        with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdin and process.stdout
            for line in missing:
                process.stdin.write(line)
                process.stdin.flush()
                rows, size = map(int, process.stdout.readline().split())
                np.save(paths[line], np.frombuffer(process.stdout.read(size), "<f4").reshape(rows, -1))
    return np.concatenate([np.load(paths[line]) for line in lines], dtype=np.float64)


def ridge(x: Array, y: Array, counts: Array) -> tuple[Array, float]:
    """Weights and bias of a ridge regression on standardised features, in which each row has its count."""
    target, root = np.where(y, 1.0, -1.0), np.sqrt(counts)
    mean, usual = np.average(x, 0, counts), np.average(target, 0, counts)
    spread = x.std(0) * math.sqrt(x.shape[1]) + 1e-9
    z = (x - mean) / spread * root[:, None]
    # There are fewer rows than features, so this is the dual form.
    weights = z.T @ np.linalg.solve(z @ z.T + PENALTY * np.eye(len(z)), (target - usual) * root) / spread
    return weights, float(usual - weights @ mean)


def fit(name: str, x: Array, labels: list[bool], groups: list[str], counts: list[float] | None = None) -> Json:
    """One head, as it is stored. Prints its area under the curve on groups that are held out in turn."""
    y, scores = np.array(labels), np.zeros(len(labels))
    each = np.array(counts or [1.0] * len(y))
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    folds = np.array([numbers[group] % FOLDS for group in groups])
    for fold in range(FOLDS):
        weights, bias = ridge(x[folds != fold], y[folds != fold], each[folds != fold])
        scores[folds == fold] = x[folds == fold] @ weights + bias
    print(f"{name}: {len(y)} examples, area under the curve {(scores[y][:, None] > scores[~y]).mean():.3f}")

    weights, bias = ridge(x, y, each)
    unit = np.abs(weights).max() / 127
    rounded = np.round(weights / unit)
    # Rounding must not move the score of an average row.
    bias += float((weights - rounded * unit) @ x.mean(0))
    low, high = THRESHOLDS[name]
    slope = math.log(3) / (high - low)
    return {"scale": float(slope * unit), "bias": slope * (bias - high), "weights": rounded.astype(int).tolist()}


def main(models: str) -> None:
    """Writes `heads.json`."""
    kinds, steps = corpus.kinds(), corpus.steps() + corpus.pleading_steps()
    cases = [(case, UNPAIRED) for case in corpus.cases() + corpus.pleading_cases()]
    cases += [(case, 1.0) for case in corpus.pairs()]
    claims = [(mark, case, count) for case, count in cases for mark, _ in case.claims]
    of_kinds = features(models, [{"ask": "kinds", "sentences": list(kinds)}])
    asked = [vars(case) | {"ask": "claims", "claims": [text for _, text in case.claims]} for case, _ in cases]
    of_claims = features(models, asked)
    of_steps = features(models, [vars(step) | {"ask": "step"} for step in steps])
    fitted = {
        "not_fact": fit("not_fact", of_kinds, [kind != "=" for kind in kinds.values()], list(kinds)),
        "instruction": fit("instruction", of_kinds, [kind == ">" for kind in kinds.values()], list(kinds)),
        "claim": fit(
            "claim",
            of_claims,
            [mark[0] == "-" for mark, _, _ in claims],
            [case.question or case.facts[0] for _, case, _ in claims],
            [count for _, _, count in claims],
        ),
        "step": fit("step", of_steps, [step.planted for step in steps], [step.request for step in steps]),
    }
    heads = (f'"{name}":{json.dumps(head, separators=(",", ":"))}' for name, head in fitted.items())
    (EMBEDDED / "assets/heads.json").write_text("{\n" + ",\n".join(heads) + "\n}\n")


if __name__ == "__main__":
    main(sys.argv[1])
