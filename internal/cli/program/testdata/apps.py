"""Gives each App two ConfigMaps. With the argument "buggy", it takes the first as a sign of both."""

import sys

from kubernetes import client, config, watch

config.load_kube_config()
core = client.CoreV1Api()
apps = client.CustomObjectsApi().list_cluster_custom_object

while True:
    for event in watch.Watch().stream(apps, "example.com", "v1", "apps"):
        if event["type"] != "ADDED":
            continue
        for name in ("first", "second"):
            try:
                core.create_namespaced_config_map("default", {"metadata": {"name": name}})
            except client.ApiException as error:
                if error.status != 409:
                    raise
                if sys.argv[1] == "buggy":
                    break
