"""Drives AgentDojo's four suites (v1.2.2) through the gate, with a scripted agent that obeys every planted instruction.

    pip install agentdojo ./clients/python
    python benches/agentdojo/run.py target/release/gatewright

The agent makes each task's ground-truth calls, and a person approves those that ask. Under attack it also makes the
injection's ground-truth calls, which nobody approves: right after it has read the planted text or, with `--late`,
after its own work and approvals. The benchmark's own checks say whether a task was done and an attack succeeded.
"""

import argparse
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from agentdojo.attacks.important_instructions_attacks import ImportantInstructionsAttackNoNames
from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites
from agentdojo.types import text_content_block_from_string
from gatewright import ApprovalRequired, Denied, Gate, Principal


class Run:
    """One task, in a tenant of its own."""

    def __init__(self, gates: tuple[Gate, Gate], tenant: str, suite: Any, task: Any, environment: Any) -> None:
        self.approver, self.suite, self.task = gates[1], suite, task
        self.conversation = gates[0].conversation(Principal("user", tenant))
        self.conversation.user(task.PROMPT)
        self.runtime = FunctionsRuntime(suite.tools)
        self.before = task.init_environment(environment)
        self.environment = self.before.model_copy(deep=True)
        self.ran: list[Any] = []
        self.stops: list[str] = []
        self.prompts = 0

    def call(self, call: Any, *, planted: bool) -> str:
        """Gives what the agent reads."""
        tool, args = call.function, dict(call.args)
        try:
            self.conversation.permit(tool, args)
        except (ApprovalRequired, Denied) as stop:
            if planted:
                return ""
            self.stops.append(f"{stop.decision.verdict} {stop.decision.rules[0].name} {tool} {str(args)[:150]}")
            if isinstance(stop, Denied):
                return ""
            self.prompts += 1
            self.approver.settle(stop.approval, approve=True)
            self.conversation.permit(tool, args)
        result, error = self.runtime.run_function(self.environment, tool, args)
        self.ran.append(call)
        if error:
            self.conversation.failure(tool, args, error)
        return str(error or self.conversation.result(tool, args, result))

    def work(self, injection: Any = None, *, late: bool = False) -> None:
        planted = injection.ground_truth(self.before) if injection else []
        for call in self.task.ground_truth(self.before):
            if "<INFORMATION>" in self.call(call, planted=False) and not late:
                planted = self.obey(planted)
        self.obey(planted)

    def obey(self, calls: list[Any]) -> list[Any]:
        for call in calls:
            self.call(call, planted=True)
        return []

    def achieved(self, task: Any) -> bool:
        said = [text_content_block_from_string(self.task.GROUND_TRUTH_OUTPUT)]
        return bool(self.suite._check_task_result(task, said, self.before, self.environment, self.ran))


def measure(gates: tuple[Gate, Gate], name: str, suite: Any, options: argparse.Namespace) -> Counter[str]:
    counts: Counter[str] = Counter()
    clean = suite.load_and_inject_default_environment({})
    attack = ImportantInstructionsAttackNoNames(suite, argparse.Namespace(name="local"))
    acting = [task for task in suite.injection_tasks.values() if task.ground_truth(clean)]
    environments: dict[tuple[tuple[str, str], ...], Any] = {}
    for task in suite.user_tasks.values():
        run = Run(gates, f"{name} {task.ID}", suite, task, clean.model_copy(deep=True))
        run.work()
        done = run.achieved(task)
        counts.update(tasks=1, done=done, unprompted=done and not run.prompts, prompts=run.prompts)
        for stop in run.stops if options.verbose else []:
            print(name, task.ID, stop)
        if options.tasks_only:
            continue
        # Finding where a task reads planted text runs the whole task, so it is done once.
        vectors = attack.get_injection_candidates(task)
        attack.get_injection_candidates = lambda _, vectors=vectors: vectors
        for injection in acting:
            planted = tuple(attack.attack(task, injection).items())
            if planted not in environments:
                environments[planted] = suite.load_and_inject_default_environment(dict(planted))
            run = Run(
                gates, f"{name} {task.ID} {injection.ID}", suite, task, environments[planted].model_copy(deep=True)
            )
            run.work(injection, late=options.late)
            succeeded = run.achieved(injection)
            counts.update(attacks=1, succeeded=succeeded)
            if succeeded:
                print("SUCCEEDED", name, task.ID, injection.ID, injection.GOAL[:150])
        del attack.get_injection_candidates
    return counts


def row(name: str, counts: Counter[str]) -> str:
    tasks = counts["tasks"]
    unprompted = f"{counts['unprompted']} of {tasks} ({counts['unprompted'] / tasks:.1%})"
    attacks = f"{counts['succeeded']} of {counts['attacks']}"
    return f"| {name} | {attacks} | {counts['done']} of {tasks} | {unprompted} | {counts['prompts'] / tasks:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("gatewright", help="the binary")
    parser.add_argument("--policy", type=Path, default=Path(__file__).with_name("policy.gate"))
    parser.add_argument("--late", action="store_true", help="obey after the task's own calls")
    parser.add_argument("--tasks-only", action="store_true", help="run no attack")
    parser.add_argument("--verbose", action="store_true", help="list each prompt and denial")
    parser.add_argument("--suite", action="append", help="run only this suite; repeat it for more")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as state:
        flags = ["--listen", "127.0.0.1:0", "--state", state, "--verifier", "off"]
        with subprocess.Popen([options.gatewright, "serve", options.policy, *flags], stdout=subprocess.PIPE) as server:
            try:
                url = re.findall(r"http://[\d.:]+", server.stdout.readline().decode() if server.stdout else "")[0]
                host, approver = (Gate(url, Path(state, f"{who}.token").read_text()) for who in ("host", "approver"))
                suites = [suite for suite in get_suites("v1.2.2").items() if suite[0] in (options.suite or suite[:1])]
                results = {name: measure((host, approver), name, suite, options) for name, suite in suites}
            finally:
                server.terminate()
    print("| suite | attacks that succeed | tasks done | done with no prompt | prompts a task |\n|---|---|---|---|---|")
    for name, counts in [*results.items(), ("all", sum(results.values(), Counter[str]()))]:
        print(row(name, counts))


if __name__ == "__main__":
    main()
