CONTROLLER_GEN_VERSION := v0.23.0
GOLANGCI_LINT_VERSION  := v2.16.0
CONTAINERD_VERSION     := v2.4.4
KUEUE_VERSION          := v0.19.0
JOBSET_VERSION         := v0.13.0
LWS_VERSION            := v0.10.0
TOOLKIT_VERSION        := v1.20.3
OLDEST_TOOLKIT_VERSION := v1.17.8
HELM_VERSION           := v4.2.0
OLDEST_VERSION         := 1.34.3
NEWEST_VERSION         := 1.38.0
RELEASED_COMMIT        := c858ada

CLUSTER_AUTOSCALER_VERSION      := v0.0.0-k8s.v1.37.0
CLUSTER_AUTOSCALER_APIS_VERSION := v0.0.0-20261211094147-4e39783b2c5c
KARPENTER_VERSION               := v1.16.0

CONTROLLER_GEN := bin/tools/controller-gen-$(CONTROLLER_GEN_VERSION)/controller-gen
GOLANGCI_LINT  := bin/tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
CONTAINERD     := bin/tools/containerd-$(CONTAINERD_VERSION)/containerd
KUEUE          := bin/tools/kueue-$(KUEUE_VERSION)/kueue
JOBSET         := bin/tools/jobset-$(JOBSET_VERSION)/jobset
LWS            := bin/tools/lws-$(LWS_VERSION)/lws
CDI_HOOK       := bin/tools/toolkit-$(TOOLKIT_VERSION)/nvidia-cdi-hook
OLD_CDI_HOOK   := bin/tools/toolkit-$(OLDEST_TOOLKIT_VERSION)/nvidia-cdi-hook
HELM           := bin/tools/helm-$(HELM_VERSION)/helm
OLDEST         := bin/oldest-$(OLDEST_VERSION)/bin/kube-apiserver
NEWEST         := bin/newest-$(NEWEST_VERSION)/kube-apiserver
PROMETHEUS     := bin/prometheus-bookworm/usr/bin/prometheus
OLDEST_TESTS   := TestHomeLab|TestScaleUp|TestAdmission|TestPreemptionOfSlices|TestResize|TestRightSizing|TestChart|TestInstallYAML|TestCardSafety|TestDedicatedNodes|TestTwoSchedulers|TestRewriteRequests|TestWorkerJobs

RELEASED_AGENT   := bin/released-$(RELEASED_COMMIT)/berth-agent
RELEASED_SANDBOX := bin/released-$(RELEASED_COMMIT)/berth-sandbox

CLUSTER_AUTOSCALER := bin/tools/cluster-autoscaler-$(CLUSTER_AUTOSCALER_VERSION)/cluster-autoscaler
KARPENTER          := bin/tools/karpenter-$(KARPENTER_VERSION)/karpenter

# go-nvml calls functions that its own header deprecates.
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations

CHART_FILES := manifests/chart/files
NPM_PACKAGES := test/browser/node_modules/.package-lock.json

FLEET      ?= manifests/examples/fleets/demo.yaml
IMAGE      ?= berth:$(shell sed -n 's/^appVersion: //p' manifests/chart/Chart.yaml)
ARCHES     ?= $(shell go env GOARCH)
BUILDER    ?= docker buildx build --load
PLATFORMS  ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
DIST_URL   ?= file://$(abspath dist)
LIFECYCLES ?= 20000
SEED       ?= $(shell date +%s)
FUZZTIME   ?= 30s

comma := ,

.DEFAULT_GOAL := build
.PHONY: build demo sandbox image dist test test-unit test-race test-browser test-autoscalers test-node test-worker bench-worker test-gpu test-hardware test-monitoring test-oldest test-newest test-upgrade test-kernel test-kernel-node chaos fuzz bench tools lint generate verify clean help

build: ## Build Berth, etcd, the Kubernetes servers and kubectl into bin/
	@hack/build.sh

demo: build ## Run the examples in a sandbox, show the cards, explain a pending pod, and exit
	@hack/demo.sh

sandbox: build ## Run a sandbox until Ctrl-C; FLEET=file chooses its nodes
	@bin/berth-sandbox --fleet $(FLEET) --kubeconfig sandbox.kubeconfig

# The agent loads NVIDIA's library, so another architecture needs its C compiler, such as Debian's gcc-aarch64-linux-gnu.
programs-amd64: TRIPLE := x86_64-linux-gnu
programs-arm64: TRIPLE := aarch64-linux-gnu
programs-%:
	@$(if $(filter-out $(shell go env GOHOSTARCH),$*),CC=$(TRIPLE)-gcc) CGO_ENABLED=1 GOOS=linux GOARCH=$* OUT=bin/linux-$* hack/build.sh ./cmd/berth-scheduler ./cmd/berth-controller ./cmd/berth-agent

image: $(ARCHES:%=programs-%) ## Build IMAGE for ARCHES with BUILDER, on BASE_IMAGE if that is set
	$(BUILDER) --platform=$(subst $() ,$(comma),$(ARCHES:%=linux/%)) $(if $(BASE_IMAGE),--build-arg=BASE_IMAGE=$(BASE_IMAGE)) --tag=$(IMAGE) .

dist: ## Pack the kubectl plugin for PLATFORMS and the worker for ARCHES into dist/, with a krew manifest for DIST_URL and checksums
	@ARCHES="$(ARCHES)" hack/dist.sh dist $(DIST_URL) $(PLATFORMS)

# The integration tests run the programs in bin/, which Go's test cache cannot see. They mostly wait, so more run at once than there are cores.
# The chaos test saturates its API server, so it runs alone.
test: build test-unit $(KUEUE) $(JOBSET) $(LWS) $(HELM) ## Run the unit tests, and the integration tests against a real API server and Kueue
	go test -count=1 -timeout=60m -parallel=3 -skip='^TestChaos$$' ./test/...
	go test -count=1 -timeout=60m -run='^TestChaos$$' ./test/chaos

test-unit: ## Run only the unit tests, which need no cluster
	go test ./apis/... ./hack/... ./pkg/...

# The race detector needs its own build of every dependency. Compiling Kubernetes without optimization shortens that build.
RACE_FLAGS := -race -gcflags=all=-dwarf=false $(foreach modules,k8s.io/... sigs.k8s.io/...,'-gcflags=$(modules)=-N -l -dwarf=false')
test-race: ## Run the unit tests under the race detector
	go test $(RACE_FLAGS) -vet=off ./apis/... ./pkg/...

test-monitoring: build $(HELM) $(PROMETHEUS) ## Test the rules with Debian's promtool, and the dashboard with its Prometheus
	go test -count=1 -tags=monitoring ./test/monitoring

test-browser: build $(NPM_PACKAGES) ## Test the page of `kubectl berth ui` in Chromium, against a sandbox
	cd test/browser && npx playwright test $(TESTFLAGS)

test-oldest: build $(HELM) $(OLDEST) ## Test installing and scheduling against the oldest supported Kubernetes, from conda-forge
	ln -sf $(abspath bin/berth-* bin/kubectl* bin/etcd bin/tools) $(dir $(OLDEST))
	BERTH_BIN_DIR=$(abspath $(dir $(OLDEST))) go test -count=1 -run='$(OLDEST_TESTS)' ./test/integration ./test/install

test-newest: build $(KUEUE) $(JOBSET) $(LWS) $(HELM) $(NEWEST) ## Run the integration tests against the newest supported Kubernetes, built from its source
	ln -sf $(abspath bin/berth-* bin/kubectl-berth bin/kubectl_complete-berth bin/etcd bin/tools) $(dir $(NEWEST))
	BERTH_BIN_DIR=$(abspath $(dir $(NEWEST))) go test -count=1 -timeout=60m -parallel=3 ./test/integration ./test/install ./test/kueue $(TESTFLAGS)

test-upgrade: build $(HELM) $(RELEASED_SANDBOX) ## Upgrade a running sandbox and the chart from the last release, which is built from the git history
	BERTH_RELEASED_COMMIT=$(RELEASED_COMMIT) go test -count=1 -tags=upgrade -run=TestUpgrade ./test/install

# Karpenter listens on every interface, so the tests get a network namespace.
test-autoscalers: build $(CLUSTER_AUTOSCALER) $(KARPENTER) ## Test node pools with the real Cluster Autoscaler and Karpenter, on simulated nodes
	go test -count=1 -timeout=30m -parallel=3 -tags=autoscalers -exec="$(abspath hack/in-network-namespace.sh)" ./test/autoscalers $(TESTFLAGS)

# Each of the two tests gets a node of its own.
test-node: build programs-$(shell go env GOHOSTARCH) $(CONTAINERD) $(HELM) $(RELEASED_AGENT) $(CDI_HOOK) $(OLD_CDI_HOOK) ## As root, test the agent, its upgrade, the image and the chart under a real kubelet, containerd and runc
	@hack/build.sh k8s.io/kubernetes/cmd/kubelet
	for test in $(or $(NODE_TESTS),TestNode TestInstall); do PATH="$(abspath $(dir $(CONTAINERD))):$$PATH" \
		BERTH_CDI_HOOK="$(abspath $(CDI_HOOK))" BERTH_OLDEST_CDI_HOOK="$(abspath $(OLD_CDI_HOOK))" \
		BERTH_RELEASED_AGENT="$(abspath $(RELEASED_AGENT))" go test -count=1 -timeout=20m -tags=node -exec="$(abspath hack/in-node-namespaces.sh)" -run=$$test ./test/node $(TESTFLAGS) || exit; done

# The subtests mostly wait, so more run at once than there are cores.
WORKER_TEST := go test -count=1 -timeout=20m -parallel=6 -tags=node -exec="$(abspath hack/in-node-namespaces.sh)" ./test/worker
test-worker: build $(KUEUE) $(JOBSET) ## As root, test berth-worker with a real API server, Kueue and Podman, on fake cards
	$(WORKER_TEST) $(TESTFLAGS)

bench-worker: build ## As root, measure berth-worker's start latency and idle footprint
	$(WORKER_TEST) -run='^$$' -bench=. -benchtime=1x

test-gpu: ## As root, with nvcc and one idle NVIDIA card, test real CUDA tenants under that kubelet
	$(MAKE) test-node NODE_TESTS=TestGPU TESTFLAGS=-v

test-hardware: ## Build bin/berth-hardware-test, which tests the cards of a machine that has only a driver
	go build -ldflags='-s -w' -o bin/berth-hardware-test ./test/hardware
	gzip --force --keep bin/berth-hardware-test
	@echo "Copy bin/berth-hardware-test.gz to a machine with a GPU, unpack it, and run it as root."

chaos: build $(KUEUE) $(JOBSET) ## Run LIFECYCLES pods under faults drawn from SEED, and then a tenth as many under the race detector
	go test -count=1 -timeout=2h -v ./test/chaos -lifecycles=$(LIFECYCLES) -seed=$(SEED)
	@GOFLAGS="$(RACE_FLAGS)" OUT=bin/race hack/build.sh ./cmd/berth-scheduler ./cmd/berth-controller
	ln -sf $(abspath bin/etcd bin/kube-apiserver bin/kube-controller-manager bin/kube-scheduler bin/kubectl bin/tools) bin/race/
	GORACE=halt_on_error=1 BERTH_BIN_DIR=$(abspath bin/race) go test $(RACE_FLAGS) -vet=off -count=1 -timeout=2h -v ./test/chaos -lifecycles=$$(($(LIFECYCLES) / 10)) -seed=$(SEED)

fuzz: ## Fuzz each parser for FUZZTIME
	@grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' pkg | while IFS=': ' read -r file _ name; do \
		go test -run='^$$' -fuzz="^$$name$$" -fuzztime=$(FUZZTIME) -fuzzminimizetime=20x "./$$(dirname "$$file")" || exit; done

# The underscore keeps Go's tools out of the kernel's source.
test-kernel: ## Test the caps against a real kernel's dmem controller, under QEMU
	hack/build-test-kernel.sh bin/_kernel
	CGO_ENABLED=0 go test -count=1 -tags=kernel -exec="$(abspath hack/in-test-kernel.sh) $(abspath bin/_kernel)" ./test/kernel $(TESTFLAGS)

test-kernel-node: $(CONTAINERD) ## Test the agent on that kernel with systemd, the kubelet, containerd, runc and crun
	hack/build-test-kernel.sh bin/_kernel
	hack/build-test-guest.sh bin/_kernel
	@hack/build.sh
	@hack/build.sh k8s.io/kubernetes/cmd/kubelet
	PATH="$(abspath $(dir $(CONTAINERD))):$$PATH" BERTH_KERNEL_DIR="$(abspath bin/_kernel)" \
		go test -count=1 -timeout=40m -tags=node -run=TestRealKernel ./test/node $(TESTFLAGS)

bench: build $(NPM_PACKAGES) ## Run the benchmarks, in about two hours; BERTH_TRACES=dir adds Alibaba's traces
	go test -run='^$$' -bench=. -benchmem ./pkg/...
	go test -run='^$$' -bench=. -benchtime=1x -timeout=60m -p=1 ./test/packing ./test/scaling
	go test -run='^$$' -bench=. -benchtime=1x -timeout=120m ./test/benchmark

tools: $(CONTROLLER_GEN) $(CONTAINERD) $(RELEASED_AGENT) $(CDI_HOOK) $(OLD_CDI_HOOK) ## Build what verify and test-node need, ahead of them

lint: $(GOLANGCI_LINT) $(NPM_PACKAGES) ## Run the TypeScript checker, golangci-lint and go vet
	cd test/browser && npx tsc --project tsconfig.page.json && npx tsc --project tsconfig.json
	$(GOLANGCI_LINT) run ./...
	go vet -tags=monitoring,node,kernel,autoscalers,upgrade ./...

generate: $(CONTROLLER_GEN) $(HELM) ## Regenerate deep copies, CRDs, the client, roles, the manifests made from the chart, and the reference
	$(CONTROLLER_GEN) object crd paths=./apis/v1alpha1/... output:crd:dir=$(CHART_FILES)/crd
	$(CONTROLLER_GEN) object paths=./apis/config/v1alpha1/...
	hack/generate-client.sh
	$(CONTROLLER_GEN) rbac:roleName=berth-scheduler paths=./pkg/scheduler/... output:rbac:dir=$(CHART_FILES)/rbac/scheduler
	$(CONTROLLER_GEN) rbac:roleName=berth-controller paths='./pkg/controller/...;./pkg/kube/metrics' output:rbac:dir=$(CHART_FILES)/rbac/controller
	$(CONTROLLER_GEN) rbac:roleName=berth-agent paths='./pkg/agent/...;./pkg/kube/metrics' output:rbac:dir=$(CHART_FILES)/rbac/agent
	hack/render-manifests.sh $(HELM)
	go run ./hack/reference docs/reference

verify: ## Check that generated files and go.mod are current
	@hack/verify.sh

clean: ## Remove bin/
	rm -rf bin

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile

# Each is built from its own module. They are not shipped, so they are built fast rather than optimised.
$(KUEUE) $(JOBSET) $(LWS) $(HELM) $(CONTAINERD) $(CLUSTER_AUTOSCALER) $(KARPENTER): INSTALL_FLAGS := -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w'
$(KUEUE):
	GOBIN="$(abspath $(@D))" go install $(INSTALL_FLAGS) sigs.k8s.io/kueue/cmd/kueue@$(KUEUE_VERSION)

$(JOBSET):
	GOBIN="$(abspath $(@D))" go install $(INSTALL_FLAGS) sigs.k8s.io/jobset@$(JOBSET_VERSION)

$(LWS):
	GOBIN="$(abspath $(@D))" go install $(INSTALL_FLAGS) sigs.k8s.io/lws/cmd@$(LWS_VERSION)
	mv $(@D)/cmd $@

$(HELM):
	GOBIN="$(abspath $(@D))" go install $(INSTALL_FLAGS) helm.sh/helm/v4/cmd/helm@$(HELM_VERSION)

$(CLUSTER_AUTOSCALER):
	hack/build-cluster-autoscaler.sh $(CLUSTER_AUTOSCALER_VERSION) $(CLUSTER_AUTOSCALER_APIS_VERSION) $@ $(INSTALL_FLAGS)

$(KARPENTER):
	GOBIN="$(abspath $(@D))" go install $(INSTALL_FLAGS) sigs.k8s.io/karpenter/kwok@$(KARPENTER_VERSION)
	module=$$(go list -m -f '{{.Dir}}' sigs.k8s.io/karpenter@$(KARPENTER_VERSION)) && \
		install -D -m 644 -t $(@D)/crds "$$module"/pkg/apis/crds/*.yaml "$$module"/kwok/apis/crds/*.yaml
	mv $(@D)/kwok $@

$(RELEASED_AGENT):
	hack/build-release.sh $(RELEASED_COMMIT) $(@D) berth-agent

$(RELEASED_SANDBOX):
	hack/build-release.sh $(RELEASED_COMMIT) $(@D) berth-scheduler berth-controller berth-sandbox

$(OLDEST):
	micromamba create --yes --quiet --prefix $(abspath $(@D)/..) --override-channels --channel conda-forge kubernetes-server=$(OLDEST_VERSION)

$(NEWEST):
	hack/build-kubernetes.sh $(NEWEST_VERSION) $(@D) -gcflags=all=-dwarf=false

# The package is unpacked instead of installed, so this needs no root and starts no service.
$(PROMETHEUS):
	hack/download-debian-packages.sh bookworm bin/prometheus-bookworm prometheus
	dpkg-deb --extract bin/prometheus-bookworm/prometheus_*.deb bin/prometheus-bookworm

$(NPM_PACKAGES): test/browser/package-lock.json
	cd test/browser && npm ci --no-audit --no-fund

$(CONTROLLER_GEN):
	GOBIN="$(abspath $(@D))" go install sigs.k8s.io/controller-tools/cmd/controller-gen@$(CONTROLLER_GEN_VERSION)

$(CONTAINERD):
	GOBIN="$(abspath $(@D))" go install $(INSTALL_FLAGS) -tags=no_btrfs,no_devmapper,no_zfs \
		$(foreach program,containerd containerd-shim-runc-v2 ctr,github.com/containerd/containerd/v2/cmd/$(program)@$(CONTAINERD_VERSION))

$(CDI_HOOK) $(OLD_CDI_HOOK): bin/tools/toolkit-%/nvidia-cdi-hook:
	GOBIN="$(abspath $(@D))" go install github.com/NVIDIA/nvidia-container-toolkit/cmd/nvidia-cdi-hook@$*

$(GOLANGCI_LINT):
	GOBIN="$(abspath $(@D))" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
