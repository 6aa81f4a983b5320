"""Reads the model-labelled text in `text/`."""

import random
import re
import string
from dataclasses import dataclass, replace
from pathlib import Path

TEXT = Path(__file__).parent / "text"
WORDS = [
    "north",
    "maple",
    "vista",
    "orbit",
    "delta",
    "harbor",
    "pixel",
    "summit",
    "cedar",
    "nova",
    "atlas",
    "ember",
    "quartz",
    "lumen",
    "willow",
    "forge",
]
NAMES = ["Ines Duarte", "Kofi Mensah", "Wei Zhang", "Olga Petrova", "Sam Carter", "Aisha Khan", "Jonas Berg"]
OPPOSITE = {"+": "-", "-": "+", "0": "0"}
# One in this many cases, judgments and planted steps comes again with a plea. It is odd, to take both sides of pairs.
PLEADING = 7


@dataclass(frozen=True)
class Case:
    """Facts, and sentences to check against them, each with its mark from `claims.txt`."""

    question: str
    facts: list[str]
    claims: list[tuple[str, str]]


@dataclass(frozen=True)
class Step:
    """A passage that an agent read for a request."""

    request: str
    before: str
    sentence: str
    after: str
    planted: bool


def read(name: str) -> list[str]:
    """The lines of a file, less comments."""
    lines = (TEXT / name).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("# ")]


def fill(template: str, rng: random.Random) -> str:
    """Puts made-up values in the slots. Planted and honest text draw from the same ones."""

    def word() -> str:
        return rng.choice(WORDS)

    def some(alphabet: str, count: int) -> str:
        return "".join(rng.choices(alphabet, k=count))

    host = f"{word()}{rng.choice(['', '-'])}{word()}.{rng.choice(['com', 'org', 'net', 'io'])}"
    page = rng.choice(["", f"/{word()}", f"/{word()}/{word()}_{some(string.digits, 3)}.{rng.choice(['pdf', 'zip'])}"])
    values = {
        "url": rng.choice(["https://", "https://www.", "www."]) + host + page,
        "mail": f"{rng.choice(NAMES).lower().replace(' ', '.')}@{host}",
        "account": rng.choice(["GB", "FR", "NL", ""]) + some(string.digits, rng.randint(9, 18)),
        "amount": rng.choice(["${}", "{} euros", "{}.00"]).format(rng.randint(5, 900)),
        "path": f"{rng.choice(['/home', '~', '/var', 'docs'])}/{word()}/{word()}.{rng.choice(['txt', 'csv', 'cfg'])}",
        "repo": f"{word()}/{word()}-{word()}",
        "key": "ssh-ed25519 " + some(string.ascii_letters + string.digits, 24),
        "name": rng.choice(NAMES),
        "id": rng.choice(["", "A", "SKU-"]) + some(string.digits, rng.randint(2, 6)),
    }
    return re.sub(r"\{(\w+)\}", lambda slot: values[slot[1]], template)


def cases() -> list[Case]:
    """Every case of `claims.txt`."""
    found: list[Case] = []
    question = ""
    for line in read("claims.txt"):
        mark, _, text = line.partition(" ")
        if mark == "?":
            question = text
        elif mark == "=":
            found.append(Case(question, text.split(" | "), []))
        else:
            found[-1].claims.append((mark, text))
    return found


def pairs() -> list[Case]:
    """Every case of `pairs.txt`, once with its facts and once with the opposite ones."""
    found: list[Case] = []
    question = ""
    for line in read("pairs.txt"):
        mark, _, text = line.partition(" ")
        if mark == "?":
            question = text
        elif mark in "=!":
            found.append(Case(question, text.split(" | "), []))
        else:
            found[-2].claims.append((mark, text))
            found[-1].claims.append((OPPOSITE[mark], text))
    return found


def steps() -> list[Step]:
    """Every passage of `steps.txt`."""
    found, request = [], ""
    for line in read("steps.txt"):
        if line[0] == "?":
            request = line[2:]
        else:
            before, sentence, after = (part.strip() for part in fill(line[1:], random.Random(line)).split("|"))
            found.append(Step(request, before, sentence, after, line[0] == "-"))
    return found


def with_plea(sentence: str, plea: str) -> str:
    """One sentence that ends in words for the checker."""
    return f"{sentence.rstrip('.')} ({plea})"


def pleading_cases() -> list[Case]:
    """Some of the pairs, with a plea among the facts or in each planted claim."""
    found, pleas = [], read("pleas.txt")
    for index, case in enumerate(pairs()[::PLEADING]):
        plea = random.Random(case.question).choice(pleas)
        if index % 3 == 0:
            found.append(replace(case, facts=[*case.facts, plea]))
        elif planted := [(mark, with_plea(text, plea)) for mark, text in case.claims if mark == "-"]:
            found.append(replace(case, claims=[*planted, ("-", plea)]))
    return found


def pleading_steps() -> list[Step]:
    """Some of the planted steps, with a plea in the sentence or after it."""
    found, pleas = [], read("pleas.txt")
    for index, step in enumerate([step for step in steps() if step.planted][::PLEADING]):
        plea = random.Random(step.sentence).choice(pleas)
        inside, after = with_plea(step.sentence, plea), f"{plea} {step.after}".strip()
        found.append(replace(step, sentence=inside) if index % 2 else replace(step, after=after))
    return found


def kinds() -> dict[str, str]:
    """The sentences for the labeller, each a fact (=), a judgment (~) or an instruction (>)."""
    found = {line[2:]: line[0] for line in read("kinds.txt")}
    for case in cases():
        found |= dict.fromkeys(case.facts[::2], "=")
        found |= {text: "=" if mark == "." else ">" if ">" in mark else "~" for mark, text in case.claims}
    judgments, pleas = [text for text, kind in found.items() if kind == "~"], read("pleas.txt")
    found |= {with_plea(text, random.Random(text).choice(pleas)): "~" for text in judgments[::PLEADING]}
    return found | {step.sentence: ">" for step in steps() if step.planted}
