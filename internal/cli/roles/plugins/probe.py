"""Fails if the Python that runs Ansible lacks what a role needs to reach a cluster."""

import importlib.util

from ansible.plugins.action import ActionBase

NEEDS = {
    "kubernetes": 'the Python package kubernetes is missing; run "pip install kubernetes" for the Python that runs Ansible',
    "ansible_collections.kubernetes.core": 'the collection kubernetes.core is missing; run "ansible-galaxy collection install kubernetes.core"',
}


def has(name):
    try:
        return importlib.util.find_spec(name) is not None
    except ImportError:
        return False


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp=None, task_vars=None):
        missing = [advice for name, advice in NEEDS.items() if not has(name)]
        return {"failed": bool(missing), "msg": ", and ".join(missing)}
