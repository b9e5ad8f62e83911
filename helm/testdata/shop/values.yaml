global: {team: retail}
tags: {extras: false}
cache: {enabled: true}
replicas: 1
greeting: "Welcome to {{ .Release.Name }}"
settings: {currency: EUR, debug: false}
ingress: {enabled: false}
