"""Writes a line of JSON for each task, for settle to read when the run has ended."""

import json
import os

from ansible.plugins.callback import CallbackBase

# Since ansible-core 2.19 each worker leaves the process group, and would outlive a run that is killed.
os.setsid = lambda: None


def message(result):
    if "censored" in result:
        return "its output is hidden by no_log"
    items = result.get("results")
    for item in items if isinstance(items, list) else []:
        if isinstance(item, dict) and item.get("failed"):
            return message(item)
    return ": ".join(str(result[key]) for key in ("msg", "stderr") if result.get(key))


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "settle.run.events"

    def write(self, **event):
        with open(os.environ["SETTLE_EVENTS"], "a") as file:
            print(json.dumps(event), file=file)

    def ended(self, state, outcome):
        # Ansible has taken out of the result what no_log hides.
        task, result = (outcome.task, outcome.result) if hasattr(outcome, "result") else (outcome._task, outcome._result)
        action = task.action.split(".")[-1]
        text = message(result) if state in ("failed", "ignored") or action == "debug" else ""
        period = str(result.get("period", "")) if action == "requeue_after" else ""
        self.write(task=str(task.name or task.action), state=state, message=text, period=period)

    def v2_playbook_on_task_start(self, task, is_conditional=False):
        self.write(task=str(task.name or task.action), state="started")

    def v2_playbook_on_handler_task_start(self, task):
        self.v2_playbook_on_task_start(task)

    def v2_runner_on_ok(self, result):
        self.ended("changed" if result.is_changed() else "ok", result)

    def v2_runner_on_skipped(self, result):
        self.ended("skipped", result)

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self.ended("ignored" if ignore_errors else "failed", result)

    def v2_runner_on_unreachable(self, result):
        self.ended("failed", result)
