// Package factory gives commands their dependencies: API clients, the current namespace, a clock and the terminal.
package factory

import (
	"fmt"
	"time"

	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/view"
)

// Factory is what a command needs from its environment. Call its methods only after the flags have been parsed.
type Factory interface {
	// Namespace returns the current namespace, and whether it was set with --namespace.
	Namespace() (name string, isExplicit bool, err error)
	// HasCluster reports whether the kubeconfig or the flags name a cluster. If not, clients default to localhost.
	HasCluster() bool
	// ContextName returns the name of the kubeconfig context in use, or "" if there is none.
	ContextName() string
	// NewClients returns API clients. It sends no request.
	NewClients() (*view.Clients, error)
	// NewClientsWithTimeout is NewClients with a request timeout that applies unless --request-timeout is set.
	NewClientsWithTimeout(defaultTimeout time.Duration) (*view.Clients, error)
	// Clock returns the clock for ages, timeouts and refresh intervals.
	Clock() clock.Clock
	// Terminal returns the width and the encoding of standard output.
	Terminal() printers.Terminal
}

type kubeconfigFactory struct {
	configFlags *genericclioptions.ConfigFlags
	clock       clock.Clock
	terminal    printers.Terminal
}

// New returns a Factory that follows kubectl's flags and the kubeconfig.
func New(configFlags *genericclioptions.ConfigFlags, clock clock.Clock, terminal printers.Terminal) Factory {
	return &kubeconfigFactory{configFlags: configFlags, clock: clock, terminal: terminal}
}

func (f *kubeconfigFactory) Namespace() (string, bool, error) {
	// The error is not wrapped, because clientcmd.IsEmptyConfig does not unwrap errors.
	return f.configFlags.ToRawKubeConfigLoader().Namespace()
}

func (f *kubeconfigFactory) HasCluster() bool {
	return *f.configFlags.APIServer != "" || f.ContextName() != ""
}

func (f *kubeconfigFactory) ContextName() string {
	if *f.configFlags.Context != "" {
		return *f.configFlags.Context
	}
	// An unreadable kubeconfig yields an empty one, which has no current context.
	kubeconfig, _ := f.configFlags.ToRawKubeConfigLoader().RawConfig()
	return kubeconfig.CurrentContext
}

func (f *kubeconfigFactory) NewClients() (*view.Clients, error) {
	return f.NewClientsWithTimeout(0)
}

func (f *kubeconfigFactory) NewClientsWithTimeout(defaultTimeout time.Duration) (*view.Clients, error) {
	config, err := f.configFlags.ToRESTConfig()
	if err != nil {
		return nil, fmt.Errorf("loading the kubeconfig: %w", err)
	}
	if config.Timeout == 0 {
		config.Timeout = defaultTimeout
	}
	// A command sends a short burst of requests, which client-side rate limiting would only delay.
	config.QPS = -1
	// Deprecation warnings about the APIs that the plugin reads are not actionable for its user.
	config.WarningHandler = rest.NoWarnings{}
	return view.NewClients(config)
}

func (f *kubeconfigFactory) Clock() clock.Clock {
	return f.clock
}

func (f *kubeconfigFactory) Terminal() printers.Terminal {
	return f.terminal
}
