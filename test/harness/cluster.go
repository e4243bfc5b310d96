// Package harness runs a sandbox cluster for a test or benchmark. It provides methods to drive the cluster and to
// wait for results, and an audit of every grant that the scheduler makes.
package harness

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/sandbox"
	"github.com/berth-sh/berth/pkg/sandbox/controlplane"
	"github.com/berth-sh/berth/test/fixture"
)

// Cluster is a sandbox that belongs to a test. Methods that return no error fail the test immediately instead.
type Cluster struct {
	*sandbox.Sandbox
	// Client has administrator credentials.
	Client client.WithWatch
	// Kubeconfig is the path of a kubeconfig file with administrator credentials.
	Kubeconfig string

	t testing.TB
}

// Option modifies the options with which StartCluster starts the sandbox.
type Option func(*sandbox.Options)

// WithoutScheduler omits berth-scheduler, so that the test can call StartScheduler. kube-scheduler still runs.
func WithoutScheduler(options *sandbox.Options) {
	options.NoScheduler = true
}

// WithoutDefaultScheduler omits kube-scheduler.
func WithoutDefaultScheduler(options *sandbox.Options) {
	options.NoDefaultScheduler = true
}

// WithArgs adds command-line flags to a component, such as sandbox.APIServer.
func WithArgs(component string, args ...string) Option {
	return func(options *sandbox.Options) {
		if options.ExtraArgs == nil {
			options.ExtraArgs = map[string][]string{}
		}
		options.ExtraArgs[component] = append(options.ExtraArgs[component], args...)
	}
}

// StartCluster runs a sandbox with the nodes in fleetYAML, the content of a fleet file, until the test ends.
func StartCluster(t testing.TB, fleetYAML string, options ...Option) *Cluster {
	t.Helper()
	log.SetLogger(logr.Discard())
	sandboxOptions := sandbox.Options{
		Fleet:  fixture.ParseFleet(t, fleetYAML),
		BinDir: BinaryPath(""),
	}
	for _, option := range options {
		option(&sandboxOptions)
	}
	started, err := sandbox.Start(t.Context(), sandboxOptions)
	if err != nil {
		t.Fatalf("starting the sandbox: %v", err)
	}
	return NewCluster(t, started)
}

// NewCluster takes ownership of a running sandbox, and stops it when the test ends.
func NewCluster(t testing.TB, running *sandbox.Sandbox) *Cluster {
	c := &Cluster{
		Sandbox:    running,
		Kubeconfig: filepath.Join(running.Dir, "kubeconfig"),
		t:          t,
	}
	t.Cleanup(func() {
		c.RequireNoError(running.Stop())
	})
	c.RequireNoError(controlplane.WriteKubeconfig(running.AdminConfig, c.Kubeconfig))
	c.Client = c.NewClient(running.AdminConfig)
	return c
}

// ForSubtest returns a Cluster for the same sandbox that reports failures to the subtest t.
func (c *Cluster) ForSubtest(t testing.TB) *Cluster {
	subtestCluster := *c
	subtestCluster.t = t
	return &subtestCluster
}

// T returns the test to which c reports failures.
func (c *Cluster) T() testing.TB {
	return c.t
}

// Context returns a context that is canceled when the test ends.
func (c *Cluster) Context() context.Context {
	return c.t.Context()
}

// NewClient returns a client with the credentials in config.
func (c *Cluster) NewClient(config *rest.Config) client.WithWatch {
	c.t.Helper()
	apiClient, err := client.NewWithWatch(config, client.Options{Scheme: kube.NewScheme()})
	c.RequireNoError(err)
	return apiClient
}

// CreateObject creates an API object as the administrator.
func (c *Cluster) CreateObject(object client.Object) {
	c.t.Helper()
	c.RequireNoError(c.Client.Create(c.Context(), object))
}
