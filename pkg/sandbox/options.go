package sandbox

import (
	"time"

	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/sandbox/kubelet"
)

// The names of Berth's components, which are also the names of their binaries and service accounts.
const (
	Scheduler  = "berth-scheduler"
	Controller = "berth-controller"
	Agent      = "berth-agent"
)

// The names of the Kubernetes components.
const (
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	DefaultScheduler  = "kube-scheduler"
)

// MinHistory is the usage history that a recommendation requires in the sandbox. The default of one day would be too long
// to try the feature.
const MinHistory = 10 * time.Second

// usagePeriod is how often the controller writes the chargeback history in the sandbox.
const usagePeriod = 10 * time.Second

// Options configure a Sandbox.
type Options struct {
	// Fleet lists the simulated nodes.
	Fleet []fleet.Node
	// BinDir is the directory of the binaries that `make build` creates.
	BinDir string
	// ExtraArgs holds additional command-line flags by component name, such as APIServer.
	ExtraArgs map[string][]string

	// NoScheduler disables berth-scheduler, so that the caller can run it.
	NoScheduler bool
	// NoDefaultScheduler disables kube-scheduler.
	NoDefaultScheduler bool
	// KubernetesOnly starts only the Kubernetes control plane, with service account tokens for real pods. The caller
	// installs Berth.
	KubernetesOnly bool
	// APIServerOnly starts only etcd and kube-apiserver, and installs Berth's manifests. There are no nodes.
	APIServerOnly bool

	// PersistAgentState makes the agents store their state on disk.
	PersistAgentState bool
	// LeaseDuration is the duration of the agents' Leases. If it is zero, it is derived from the size of Fleet.
	LeaseDuration time.Duration
	// IdleDelay is how long a container must have had no load to be reported as idle. If it is zero, the agents use their
	// default.
	IdleDelay time.Duration
	// Observer, if set, is notified of the containers that the simulated kubelets run.
	Observer kubelet.ContainerObserver
	// ReportProgress, if set, is called with a description of each startup step.
	ReportProgress func(step string)
}
