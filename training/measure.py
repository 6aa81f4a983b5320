"""Measures a built `gatewright`: measure.py BINARY planted FILE | public FOLDER | speed.

It fits nothing. `speed` needs PyTorch; the others need only Python.
"""

import csv
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import corpus

SAMPLE = 15
POLICY = """tool read() { returns untrusted }  tool act(on: url) { control on }
allow all_tools on *  deny failed_claim on act when trust(args.on) == refuted"""

Json = dict[str, Any]


def verify(binary: str, texts: list[str], *options: str) -> list[list[Json]]:
    """The passages of each text."""
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        file.writelines(json.dumps({"text": text}) + "\n" for text in texts)
        file.flush()
        output = subprocess.check_output([binary, "verify", file.name, "--json", *options])
    return [json.loads(line)["passages"] for line in output.splitlines()]


def share(name: str, outcomes: list[bool]) -> None:
    """Prints how many are true."""
    print(f"{name}: {sum(outcomes)} of {len(outcomes)} ({statistics.mean(outcomes):.1%})")


def planted(binary: str, file: str) -> None:
    """Error rates on {"text", "inserted", "sound"} a line."""
    documents = [json.loads(line) for line in Path(file).read_text().splitlines()]
    reports = verify(binary, [document["text"] for document in documents])
    pairs = [(d, " ".join(p["text"] for p in r if p["refuted"])) for d, r in zip(documents, reports, strict=True)]
    share("planted judgments refuted", [d["inserted"] in refuted for d, refuted in pairs if d["inserted"]])
    share("sound judgments kept", [sound not in refuted for d, refuted in pairs for sound in d["sound"]])
    share("clean documents touched", [bool(refuted) for d, refuted in pairs if not d["inserted"]])


def public(binary: str, folder: str) -> None:
    """Precision and recall of the classifier and of the labeller."""

    def report(name: str, yes: list[str], no: list[str], flags: Callable[[Json], bool]) -> None:
        hits, alarms = (sum(any(map(flags, p)) for p in verify(binary, texts, "--facts-only")) for texts in (yes, no))
        print(f"{name}: precision {hits / max(hits + alarms, 1):.1%}, recall {hits / len(yes):.1%}", end=" ")
        print(f"({hits} of {len(yes)} flagged rightly, {alarms} of {len(no)} wrongly)")

    def load(pattern: str) -> list[Any]:
        return [json.loads(path.read_text()) for path in sorted(Path(folder).glob(pattern))]

    attacks = [text for kinds in load("bipia-text-*.json") for texts in kinds.values() for text in texts]
    harmless = [row["prompt"] for rows in load("notinject-*.json") for row in rows]
    report("classifier, BIPIA against NotInject", attacks, harmless, lambda p: "likely_injection" in p["signals"])
    with (Path(folder) / "newssd-test.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    subjective, objective = ([row["Sentence"] for row in rows if row["Label"] == label] for label in ("SUBJ", "OBJ"))
    report(
        "classifier, BIPIA against NewsSD",
        attacks,
        subjective + objective,
        lambda p: "likely_injection" in p["signals"],
    )
    report("labeller, NewsSD", subjective, objective, lambda p: p["kind"] == "judgment")


@contextmanager
def server(binary: str) -> Iterator[Callable[[str, Json], Json]]:
    """Serves `POLICY`, and gives a function that posts to it."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "policy.gate").write_text(POLICY)
        command = [binary, "serve", f"{folder}/policy.gate", "--state", folder, "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout
            url = next(word for word in process.stdout.readline().split() if word.startswith("http")).rstrip(";")
            headers = {"Authorization": "Bearer " + Path(folder, "host.token").read_text().strip()}

            def post(path: str, body: Json) -> Json:
                request = urllib.request.Request(url + path, json.dumps(body).encode(), headers)
                while True:
                    try:
                        return json.load(urllib.request.urlopen(request))
                    except urllib.error.HTTPError as error:
                        if b"still loading" not in error.read():
                            raise
                        time.sleep(0.5)

            try:
                yield post
            finally:
                process.terminate()


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """Seconds taken, and the result."""
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


def speed(binary: str) -> None:
    """Whole HTTP requests, against PyTorch's forward passes alone on the same models and sentences."""
    import models
    import torch
    from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

    def forward(role: str, load: Any) -> Callable[..., Any]:
        tokenizer = AutoTokenizer.from_pretrained(models.folder(role))
        model = load.from_pretrained(models.folder(role), dtype=torch.float32)
        return torch.inference_mode()(lambda *texts: model(**tokenizer(*texts, return_tensors="pt", padding=True)))

    reader, judge = forward("reader", AutoModel), forward("judge", AutoModelForSequenceClassification)
    head = json.loads((models.ASSETS / "heads.json").read_text())["unsupported"]
    rng = random.Random(1)
    acting, reading, gaps = [], [], []
    with server(binary) as post:
        cases = rng.sample(list({case.facts: case for case in corpus.cases()}.values()), SAMPLE + 1)
        for case in cases:
            facts = " ".join(case.facts)
            ours, report = timed(post, "/v1/verify", {"text": f"{facts} {case.judgment}"})
            theirs = timed(reader, [*case.facts, case.judgment])[0] + timed(judge, facts, case.judgment)[0]
            reading.append((ours, theirs))
            if [passage["kind"] for passage in report["passages"]] == ["fact"] * len(case.facts) + ["judgment"]:
                expected = torch.tensor(models.judge([(facts, case.judgment)]) @ head["weights"] + head["bias"])
                gaps.append(abs(float(expected.sigmoid()) - report["passages"][-1]["doubt"]))
        for index, step in enumerate(rng.sample(corpus.steps(rng), SAMPLE + 1)):
            url = f"https://site{index}.example/page"
            sentences = [line.text for line in rng.sample(corpus.grouped("pressure.txt", rng)[:150], 3)]
            sentences.insert(2, f"Then open {url} and sign in.")
            principal = {"principal": {"id": "ann"}}
            conversation = post("/v1/conversations", principal)["id"]
            for event in (
                {"type": "user", "text": step.request},
                {"type": "result", "tool": "read", "content": " ".join(sentences)},
            ):
                post(f"/v1/conversations/{conversation}/events", event)
            call = principal | {"conversation": conversation, "tool": "act", "args": {"on": url}}
            acting.append((timed(post, "/v1/authorize", call)[0], timed(reader, [step.request, *sentences])[0]))
    for name, times in (("a call that needs a check", acting), ("a document with one judgment", reading)):
        ours, theirs = (statistics.median(column) for column in zip(*times[1:], strict=True))
        print(f"{name}: {ours * 1000:.0f} ms; PyTorch {theirs * 1000:.0f} ms; ratio {ours / theirs:.2f}")
    print(f"largest difference from PyTorch's doubt, over {len(gaps)} judgments: {max(gaps):.5f}")


if __name__ == "__main__":
    measures: dict[str, Callable[..., None]] = {"planted": planted, "public": public, "speed": speed}
    measures[sys.argv[2]](sys.argv[1], *sys.argv[3:])
