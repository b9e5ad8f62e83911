apiVersion: v2
name: shop
description: Uses each feature of Helm that settle has to match.
version: 1.2.3
appVersion: "4.5"
kubeVersion: ">= 1.25.0-0"
dependencies:
- {name: common, version: 1.0.0}
- name: cache
  version: 1.0.0
  condition: cache.enabled
  import-values: [{child: service, parent: cacheService}]
- {name: cache, version: 1.0.0, alias: sessions, tags: [extras]}
