"""One action of operator_sdk.util. It hands its arguments to the pass, which does the work."""

import base64
import http.client
import json
import os
import ssl

from ansible.plugins.action import ActionBase

NAME = os.path.splitext(os.path.basename(__file__))[0]


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp=None, task_vars=None):
        with open(os.environ["SETTLE_KUBECONFIG"]) as file:
            config = json.load(file)
        cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
        trust = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        connection = http.client.HTTPSConnection(cluster["server"].split("//")[1], context=trust)
        body = json.dumps({"args": self._task.args, "check": bool(self._task.check_mode)}, default=str)
        connection.request("POST", "/settle/" + NAME, body, {"Authorization": "Bearer " + token})
        response = connection.getresponse()
        result = json.load(response)
        return result if response.status == 200 else {"failed": True, "msg": result["message"]}
