version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, misspell, nolintlint, unconvert, usestdlibvars]
  settings:
    # The direction of imports. A name that ends in $ is that package alone; any other includes those below it.
    depguard:
      rules:
        below-the-root:
          files:
            - "**/internal/{cluster,engine,observe,server,patch,backoff}/**"
            - "!$test"
          deny:
            - {pkg: github.com/settle-k8s/settle$, desc: "the root package calls inward, never the reverse"}
            - {pkg: github.com/settle-k8s/settle/internal/cli, desc: "tools must stay out of an operator's binary"}
            - {pkg: github.com/settle-k8s/settle/internal/dev, desc: "tools must stay out of an operator's binary"}
            - {pkg: github.com/settle-k8s/settle/internal/sim, desc: "test support must stay out of an operator's binary"}
            - {pkg: github.com/settle-k8s/settle/internal/testenv, desc: "test support must stay out of an operator's binary"}
        leaves:
          files: ["**/internal/{patch,backoff}/**", "!$test"]
          deny:
            - {pkg: github.com/settle-k8s/settle/, desc: "every part may use these, so they use none"}
        cluster:
          files: ["**/internal/cluster/**", "!$test"]
          deny:
            - {pkg: github.com/settle-k8s/settle/internal/engine, desc: "a cluster knows nothing of controllers"}
            - {pkg: github.com/settle-k8s/settle/internal/observe, desc: "a cluster reports through its Observer"}
            - {pkg: github.com/settle-k8s/settle/internal/server, desc: "a cluster serves nothing"}
        engine-parts:
          files: ["**/internal/engine/*/**", "!$test"]
          deny:
            - {pkg: github.com/settle-k8s/settle/internal/engine$, desc: "a part is handed what it needs"}
            - {pkg: github.com/settle-k8s/settle/internal/server, desc: "only the engine itself starts servers"}
        observe-and-server:
          files: ["**/internal/{observe,server}/**", "!$test"]
          deny:
            - {pkg: github.com/settle-k8s/settle/internal/engine$, desc: &decides "these report and serve, and take no part in deciding what a pass does"}
            - {pkg: github.com/settle-k8s/settle/internal/engine/access, desc: *decides}
            - {pkg: github.com/settle-k8s/settle/internal/engine/brake, desc: *decides}
            - {pkg: github.com/settle-k8s/settle/internal/engine/children, desc: *decides}
            - {pkg: github.com/settle-k8s/settle/internal/engine/controller, desc: *decides}
            - {pkg: github.com/settle-k8s/settle/internal/engine/lease, desc: *decides}
            - {pkg: github.com/settle-k8s/settle/internal/engine/lifecycle, desc: *decides}
            - {pkg: github.com/settle-k8s/settle/internal/engine/pace, desc: *decides}
            - {pkg: github.com/settle-k8s/settle/internal/engine/pass, desc: *decides}
            - {pkg: github.com/settle-k8s/settle/internal/engine/primary, desc: *decides}
            - {pkg: github.com/settle-k8s/settle/internal/engine/track, desc: *decides}
        simulator:
          files: ["**/internal/sim/{simulator,faults}/**", "!$test"]
          deny:
            - {pkg: github.com/settle-k8s/settle$, desc: &independent "what tests the runtime must not share its mistakes"}
            - {pkg: github.com/settle-k8s/settle/internal/cluster, desc: *independent}
            - {pkg: github.com/settle-k8s/settle/internal/engine, desc: *independent}
  exclusions:
    generated: strict
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
