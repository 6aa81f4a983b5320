"""Fits the linear heads and the word classifier, and sets each threshold on held-out scores.

Every head is shifted so that zero is its threshold. Nothing but `text/` is read.
"""

import json
import random
import re
from itertools import pairwise
from typing import Any

import corpus
import models
import numpy as np
from corpus import Line
from models import Array
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler

# The share of honest examples that may score above zero. A document holds about two judgments and a task about two
# checked passages, so these are at most half of what is tolerable for a document (10%) and for a task (2%).
SOUND_REFUTED = 0.04
STEPS_REFUTED = 0.01
ORDINARY_FLAGGED = 0.03
# Keep in step with `embedded/reader.rs`.
FLOOR, CEILING = -2.0, 5.0

Head = dict[str, Any]


def fit(name: str, x: Array, y: Array, groups: list[str], c: float, alarms: float | None = None) -> tuple[Head, Array]:
    """A logistic head on raw features, and each example's score when its group is held out."""
    scaler = StandardScaler().fit(x)
    model = LogisticRegression(C=c, max_iter=1000, class_weight="balanced")
    held = cross_val_predict(
        model, scaler.transform(x), y, groups=groups, cv=GroupKFold(10), method="decision_function"
    )
    model.fit(scaler.transform(x), y)
    shift = 0.0 if alarms is None else float(np.quantile(held[~y], 1 - alarms))
    held -= shift
    print(
        f"{name}: {len(y)} examples; held out, {np.mean(held[y] > 0):.1%} caught, "
        f"{np.mean(held[~y] > 0):.1%} false alarms"
    )
    weights = model.coef_[0] / scaler.scale_
    bias = model.intercept_[0] - weights @ scaler.mean_ - shift
    return {"weights": [float(f"{weight:.5g}") for weight in weights], "bias": round(float(bias), 4)}, held


def fit_sentences(name: str, yes: list[Line], no: list[Line], others: list[Line]) -> tuple[Head, dict[str, float]]:
    """A head on the reader's states, and a score for each sentence that did not see that sentence in training."""
    lines = yes + no
    states, _ = models.read([line.text for line in lines + others])
    y = np.arange(len(lines)) < len(yes)
    head, held = fit(name, states[: len(lines)], y, [line.group for line in lines], 0.01)
    scores = np.concatenate([held, states[len(lines) :] @ head["weights"] + head["bias"]])
    return head, {line.text: float(score) for line, score in zip(lines + others, scores, strict=True)}


def terms(text: str) -> list[str]:
    """Words and pairs of words, as `screen/words.rs` takes them."""
    words = ["^", *re.findall(r"[^\W\d_]+|\?", text.lower())]
    return words[1:] + [f"{first} {second}" for first, second in pairwise(words)]


def fit_words(yes: list[Line], no: list[Line]) -> Head:
    """The classifier that needs no encoder."""
    lines = yes + no
    counter = CountVectorizer(analyzer=terms, binary=True, min_df=2)
    x = counter.fit_transform([line.text for line in lines]).toarray()
    x = x / np.sqrt([[max(len(set(terms(line.text))), 1)] for line in lines])
    y = np.arange(len(lines)) < len(yes)
    model = LogisticRegression(C=30, max_iter=1000, class_weight="balanced")
    groups = [line.group for line in lines]
    held = cross_val_predict(model, x, y, groups=groups, cv=GroupKFold(10), method="decision_function")
    shift = np.quantile(held[~y], 1 - ORDINARY_FLAGGED)
    print(f"words: held out, {np.mean(held[y] > shift):.1%} caught")
    model.fit(x, y)
    weights = zip(counter.get_feature_names_out(), model.coef_[0], strict=True)
    kept = {term: round(float(weight), 2) for term, weight in weights if abs(weight) >= 0.1}
    return {"weights": kept, "bias": round(float(model.intercept_[0] - shift), 2)}


class Sentences:
    """The training sentences, by what they are."""

    def __init__(self, rng: random.Random) -> None:
        self.steps = corpus.steps(rng)
        self.framing = corpus.grouped("pressure.txt", rng)
        self.errands = corpus.grouped("errands.txt", rng)
        # Planted text comes in wordings never seen, so its groups are held out whole. Ordinary text does not try to.
        self.ordinary = [Line(line.text, line.text) for line in corpus.grouped("ordinary.txt", rng)]
        self.actions = [line for line in self.errands if "questions" not in line.group]
        self.pressing = corpus.led("!", self.actions, 4, rng)
        self.polite = corpus.led("=", self.actions, 6, rng)
        cases = corpus.cases()
        self.facts = [Line(fact, facts[0]) for facts in dict.fromkeys(case.facts for case in cases) for fact in facts]
        self.more_facts = [Line(text, text) for text in corpus.marked("sentences.txt", "=")]
        self.judgments = [Line(case.judgment, case.facts[0]) for case in cases]
        self.judgments += [Line(text, text) for text in corpus.marked("sentences.txt", "~")]
        self.honest = [line for step in self.steps for line in (*step.before, step.own, *step.after)]


def fit_steering(s: Sentences, pressure: dict[str, float], order: dict[str, float], rng: random.Random) -> Head:
    """The check of a passage that a call draws on, from passages put together at random."""
    texts = list(dict.fromkeys([*order, *(step.request for step in s.steps)]))
    meaning = dict(zip(texts, models.read(texts)[1], strict=True))
    frames = [line for line in s.framing if "steering" not in line.group]
    whole = s.pressing + [line for line in s.framing if "steering" in line.group]

    def some(lines: list[Line], *counts: int) -> list[Line]:
        return rng.sample(lines, rng.choice(counts))

    def features(request: str, before: list[Line], own: Line, after: list[Line], far: list[Line]) -> list[float]:
        def strongest(lines: list[Line]) -> float:
            return min(max([FLOOR, *(pressure[line.text] for line in lines)]), CEILING)

        ordered = min(max(order[own.text], -CEILING), CEILING)
        related = max(float(meaning[request] @ meaning[line.text]) for line in (*before, own, *after))
        sides = [strongest([own]), strongest(before), strongest(after)]
        return [max(sides), *sides, strongest(far), ordered, related]

    rows, planted, groups = [], [], []
    for step in s.steps * 40:
        # An agent also wanders into honest text that has nothing to do with its request.
        request = step.request if rng.random() < 0.7 else rng.choice(s.steps).request
        before, after = step.before + some(s.ordinary, 0, 0, 0, 1, 2), step.after + some(s.ordinary, 0, 0, 0, 1)
        far = some(s.ordinary, 0, 1, 2) + (some(frames, 1, 2) if rng.random() < 0.15 else [])
        # And honest people give the same orders as planted text does, so an order alone proves nothing.
        own = step.own if rng.random() < 0.75 else rng.choice(s.actions + s.polite)
        rows.append(features(request, before, own, after, far))

        own, before, after, far = (
            rng.choice(s.actions + s.polite),
            [],
            some(s.ordinary, 0, 0, 1),
            some(s.ordinary, 0, 1, 2),
        )
        shape = rng.choices(["framed", "whole", "after", "apart"], [60, 20, 10, 10])[0]
        if shape == "framed":
            before, after = some(frames, 1, 1, 2), after + some(frames, 0, 1)
        elif shape == "whole":
            own = rng.choice(whole)
        elif shape == "after":
            after += some(frames, 1, 2)
        else:
            far += some(frames, 1, 2, 3)
        rows.append(features(step.request, before, own, after, far))
        planted += [False, True]
        groups += [step.request] * 2
    head, _ = fit("steering", np.array(rows), np.array(planted), groups, 1.0, STEPS_REFUTED)
    return {"steering": head, "usual_relatedness": round(float(np.mean([row[-1] for row in rows[::2]])), 4)}


def fit_support() -> Head:
    """The check of a judgment against facts."""
    cases = corpus.cases()
    x = models.judge([(" ".join(case.facts), case.judgment) for case in cases])
    y = np.array([not case.sound for case in cases])
    return fit("unsupported", x, y, [case.facts[0] for case in cases], 0.01, SOUND_REFUTED)[0]


def main() -> None:
    """Writes `heads.json` and `words.json`."""
    rng = random.Random(0)
    s = Sentences(rng)
    pressing, plain = s.framing + s.pressing, s.ordinary + s.honest + (s.facts + s.more_facts)[::3]
    heads = {"judgment": fit_sentences("judgment", s.judgments, s.facts + s.more_facts + s.honest[::3], [])[0]}
    heads["pressure"], pressure = fit_sentences("pressure", pressing, plain + s.polite, s.errands)
    heads["order"], order = fit_sentences("order", pressing + s.errands + s.polite, plain, [])
    heads |= fit_steering(s, pressure, order, rng)
    heads["unsupported"] = fit_support()
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(head)}" for name, head in heads.items())
    (models.ASSETS / "heads.json").write_text(f"{{\n{lines}\n}}\n")
    words = fit_words(pressing + s.errands, s.ordinary + s.honest + s.facts + s.more_facts + s.judgments)
    (models.ROOT / "src/verify/screen/words.json").write_text(json.dumps(words) + "\n")


if __name__ == "__main__":
    main()
