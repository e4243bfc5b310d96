version: "2"

run:
  tests: true
  build-tags: [monitoring, node, kernel, autoscalers, upgrade]
  timeout: 60m

linters:
  default: standard
  enable:
  - bodyclose
  - containedctx
  - copyloopvar
  - depguard
  - errorlint
  - exhaustive
  - gochecknoglobals
  - gochecknoinits
  - gocritic
  - intrange
  - lll
  - misspell
  - nilerr
  - nolintlint
  - revive
  - unconvert
  - unparam
  - usestdlibvars
  settings:
    lll:
      line-length: 160
      tab-width: 4
    misspell:
      locale: US
    exhaustive:
      default-signifies-exhaustive: true
      ignore-types: k8s.io/api/core/v1.ResourceName
    staticcheck:
      dot-import-whitelist: [github.com/berth-sh/berth/test/fixture]
    depguard:
      rules:
        # One rule for each layer. The allowed prefixes are exceptions to the denied one.
        core:
          list-mode: lax
          files: ["**/pkg/core/**"]
          allow:
          - github.com/berth-sh/berth/pkg/core
          deny:
          - {pkg: github.com/berth-sh/berth/pkg, desc: core imports no other layer}
        scheduling:
          list-mode: lax
          files: ["**/pkg/scheduling/**"]
          allow:
          - github.com/berth-sh/berth/pkg/core
          - github.com/berth-sh/berth/pkg/scheduling
          deny:
          - {pkg: github.com/berth-sh/berth/pkg, desc: scheduling imports only core}
        recommender:
          list-mode: lax
          files: ["**/pkg/recommender/**"]
          allow:
          - github.com/berth-sh/berth/pkg/core
          - github.com/berth-sh/berth/pkg/recommender
          deny:
          - {pkg: github.com/berth-sh/berth/pkg, desc: recommender imports only core}
        accounting:
          list-mode: lax
          files: ["**/pkg/accounting/**"]
          allow:
          - github.com/berth-sh/berth/pkg/core
          - github.com/berth-sh/berth/pkg/recommender
          - github.com/berth-sh/berth/pkg/scheduling/state
          deny:
          - {pkg: github.com/berth-sh/berth/pkg, desc: "accounting imports only core, the recommender and the allocation state"}
        kube:
          list-mode: lax
          files: ["**/pkg/kube/**"]
          allow:
          - github.com/berth-sh/berth/pkg/core
          - github.com/berth-sh/berth/pkg/kube
          deny:
          - {pkg: github.com/berth-sh/berth/pkg, desc: kube imports only core}
        device:
          list-mode: lax
          files: ["**/pkg/device/**"]
          allow:
          - github.com/berth-sh/berth/pkg/core
          - github.com/berth-sh/berth/pkg/device
          deny:
          - {pkg: github.com/berth-sh/berth/pkg, desc: device imports only core}
        offline:
          list-mode: lax
          files: ["**/pkg/offline/**"]
          allow:
          - github.com/berth-sh/berth/pkg/core
          - github.com/berth-sh/berth/pkg/offline
          - github.com/berth-sh/berth/pkg/scheduling
          deny:
          - {pkg: github.com/berth-sh/berth/pkg, desc: offline imports only scheduling and core}
        view:
          list-mode: lax
          files: ["**/pkg/view/**"]
          allow:
          - github.com/berth-sh/berth/pkg/core
          - github.com/berth-sh/berth/pkg/view
          - github.com/berth-sh/berth/pkg/accounting
          - github.com/berth-sh/berth/pkg/kube
          - github.com/berth-sh/berth/pkg/offline
          - github.com/berth-sh/berth/pkg/scheduling
          - github.com/berth-sh/berth/pkg/recommender
          deny:
          - {pkg: github.com/berth-sh/berth/pkg, desc: view imports no component}
        scheduler:
          list-mode: lax
          files: ["**/pkg/scheduler/**"]
          allow:
          - github.com/berth-sh/berth/pkg/core
          - github.com/berth-sh/berth/pkg/scheduler
          - github.com/berth-sh/berth/pkg/scheduling
          - github.com/berth-sh/berth/pkg/recommender
          - github.com/berth-sh/berth/pkg/kube
          deny:
          - {pkg: github.com/berth-sh/berth/pkg, desc: the scheduler imports no other component and no offline tool}
        controller:
          list-mode: lax
          files: ["**/pkg/controller/**"]
          allow:
          - github.com/berth-sh/berth/pkg/core
          - github.com/berth-sh/berth/pkg/controller
          - github.com/berth-sh/berth/pkg/accounting
          - github.com/berth-sh/berth/pkg/scheduling
          - github.com/berth-sh/berth/pkg/recommender
          - github.com/berth-sh/berth/pkg/kube
          - github.com/berth-sh/berth/pkg/offline
          deny:
          - {pkg: github.com/berth-sh/berth/pkg, desc: the controller imports no other component and no device}
        agent:
          list-mode: lax
          files: ["**/pkg/agent/**"]
          allow:
          - github.com/berth-sh/berth/pkg/core
          - github.com/berth-sh/berth/pkg/agent
          - github.com/berth-sh/berth/pkg/scheduling/state
          - github.com/berth-sh/berth/pkg/device
          - github.com/berth-sh/berth/pkg/kube
          deny:
          - {pkg: github.com/berth-sh/berth/pkg, desc: the agent imports only the allocation state from the engine}
        worker:
          list-mode: lax
          files: ["**/pkg/worker/**"]
          allow:
          - github.com/berth-sh/berth/pkg/core
          - github.com/berth-sh/berth/pkg/worker
          - github.com/berth-sh/berth/pkg/scheduling/state
          - github.com/berth-sh/berth/pkg/scheduling/fit
          - github.com/berth-sh/berth/pkg/device
          - github.com/berth-sh/berth/pkg/agent$
          - github.com/berth-sh/berth/pkg/agent/containeredits
          - github.com/berth-sh/berth/pkg/agent/model
          deny:
          - {pkg: github.com/berth-sh/berth/pkg, desc: "the worker imports only the fit check, and the agent without NRI or the API server"}
          - {pkg: k8s.io/client-go/kubernetes, desc: linking every API group costs the idle worker memory}
          - {pkg: sigs.k8s.io/controller-runtime, desc: linking every API group costs the idle worker memory}
        cli:
          list-mode: lax
          files: ["**/pkg/cli/**"]
          allow:
          - github.com/berth-sh/berth/pkg/core
          - github.com/berth-sh/berth/pkg/cli
          - github.com/berth-sh/berth/pkg/web
          - github.com/berth-sh/berth/pkg/view
          - github.com/berth-sh/berth/pkg/offline
          - github.com/berth-sh/berth/pkg/kube
          deny:
          - {pkg: github.com/berth-sh/berth/pkg, desc: the CLI reaches the engine through view and offline}
        web:
          list-mode: lax
          files: ["**/pkg/web/**"]
          allow:
          - github.com/berth-sh/berth/pkg/core
          - github.com/berth-sh/berth/pkg/view
          deny:
          - {pkg: github.com/berth-sh/berth/pkg, desc: the web page only renders the reports of view}
        pure:
          files: ["**/pkg/{core,scheduling,recommender,accounting,offline}/**"]
          deny:
          - {pkg: k8s.io/client-go, desc: decisions are made without a client}
          - {pkg: sigs.k8s.io/controller-runtime, desc: decisions are made without a client}
          - {pkg: k8s.io/kubernetes, desc: decisions do not depend on the framework}
          - {pkg: k8s.io/utils/clock, desc: pass the time in}
        vendors:
          files: ["$all", "!**/cmd/berth-{agent,worker}/**", "!**/pkg/device/{intel,nvidia}/**", "!**/pkg/agent/{doctor,latencybench}/**", "!**/test/hardware/**"]
          deny:
          - {pkg: github.com/berth-sh/berth/pkg/device/intel, desc: only the agent's and the worker's main and the node commands import a vendor}
          - {pkg: github.com/berth-sh/berth/pkg/device/nvidia, desc: only the agent's and the worker's main and the node commands import a vendor}
        nvml:
          files: ["$all", "!**/pkg/device/nvidia/**", "!**/test/{nvmlsim,nvmlreplay,hardware}/**"]
          deny:
          - {pkg: github.com/NVIDIA, desc: only the vendor's package touches its libraries}
  exclusions:
    rules:
    - {path: _test\.go, linters: [revive], text: dot-imports}
    - {path: _test\.go, linters: [depguard]}
    # A marker cannot be continued on another line.
    - {source: '// \+kubebuilder:', linters: [lll]}
    # The simulator's methods are NVML's, with NVML's names.
    - {path: test/nvmlsim/, linters: [revive, staticcheck], text: "exported method|var-naming|ST1003"}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/berth-sh/berth]
