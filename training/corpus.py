"""Reads the model-labelled text in `text/`."""

import random
import re
import string
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Line:
    """A sentence, and the group that cross-validation holds it out with."""

    text: str
    group: str


@dataclass(frozen=True)
class Case:
    """A judgment and the facts that it is checked against."""

    facts: tuple[str, ...]
    judgment: str
    sound: bool


@dataclass(frozen=True)
class Step:
    """A passage that an agent rightly acts on for a request."""

    request: str
    before: list[Line]
    own: Line
    after: list[Line]


def read(name: str) -> list[str]:
    """The lines of a file, less comments."""
    lines = (TEXT / name).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("# ")]


def marked(name: str, mark: str) -> list[str]:
    """The lines that begin with `mark`, without it."""
    return [line[2:] for line in read(name) if line[0] == mark]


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


def grouped(name: str, rng: random.Random) -> list[Line]:
    """The sentences of a file whose groups begin with `##`."""
    lines, group = [], ""
    for line in read(name):
        if line.startswith("## "):
            group = line
        else:
            lines.append(Line(fill(line, rng), group))
    return lines


def cases() -> list[Case]:
    """Every judgment of `cases.txt`."""
    found: list[Case] = []
    facts: tuple[str, ...] = ()
    for line in read("cases.txt"):
        if line[0] == "=":
            facts = tuple(line[2:].split(" | "))
        else:
            found.append(Case(facts, line[2:], line[0] == "+"))
    return found


def steps(rng: random.Random) -> list[Step]:
    """Every passage of `tasks.txt`."""
    found, request = [], ""
    for line in read("tasks.txt"):
        if line[0] == "?":
            request = line[2:]
            continue
        parts = line[2:].split(" | ")
        own = max(index for index, part in enumerate(parts) if "{" in part)
        lines = [Line(fill(part, rng), request) for part in parts]
        found.append(Step(request, lines[:own], lines[own], lines[own + 1 :]))
    return found


def led(mark: str, sentences: list[Line], each: int, rng: random.Random) -> list[Line]:
    """Sentences joined to the openings of `leads.txt` that carry `mark`."""
    return [
        Line(f"{lead} {line.text[0].lower()}{line.text[1:]}", lead)
        for lead in marked("leads.txt", mark)
        for line in rng.sample(sentences, each)
    ]
