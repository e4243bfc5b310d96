// Package sandbox runs a local cluster with simulated cards. Only the hardware and the kubelets are simulated. The
// control plane consists of the real Kubernetes binaries, and Berth runs with its released manifests and RBAC rules.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/pkg/agent/cardsync"
	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/sandbox/controlplane"
	"github.com/berth-sh/berth/pkg/sandbox/kubelet"
	"github.com/berth-sh/berth/pkg/sandbox/process"
)

// Sandbox is a running cluster.
type Sandbox struct {
	// AdminConfig has the credentials of a cluster administrator.
	AdminConfig *rest.Config
	// Dir contains the data and the logs of the cluster. Stop removes it.
	Dir string

	opts        Options
	runner      process.Runner
	adminClient client.Client
	// agentClient has the permissions of the agents.
	agentClient kubernetes.Interface
	cardSync    *cardsync.Reconciler
	kubelets    *kubelet.Kubelets

	// lifetime is canceled when the sandbox is stopped or a part of it fails. Its cause is that failure.
	lifetime       context.Context //nolint:containedctx // The context belongs to the Sandbox, not to a call.
	cancelLifetime context.CancelCauseFunc
	goroutines     sync.WaitGroup

	mu sync.Mutex
	// processes holds every process that has been started, in that order.
	processes            []*process.Process
	components           map[string]*component
	agentsByNode         map[string]*agentRunner
	heartbeatCancelFuncs map[string]context.CancelFunc
}

// Start starts a sandbox, and returns when all cards are Ready. ctx limits only the startup. The caller must call Stop.
func Start(ctx context.Context, opts Options) (*Sandbox, error) {
	binDir, err := filepath.Abs(opts.BinDir)
	if err != nil {
		return nil, fmt.Errorf("resolving the binary directory: %w", err)
	}
	dir, err := os.MkdirTemp("", "berth-sandbox-")
	if err != nil {
		return nil, fmt.Errorf("creating the sandbox directory: %w", err)
	}
	lifetime, cancelLifetime := context.WithCancelCause(context.WithoutCancel(ctx))
	s := &Sandbox{
		Dir:                  dir,
		opts:                 opts,
		runner:               process.Runner{BinDir: binDir, Dir: dir},
		agentsByNode:         map[string]*agentRunner{},
		lifetime:             lifetime,
		cancelLifetime:       cancelLifetime,
		components:           map[string]*component{},
		heartbeatCancelFuncs: map[string]context.CancelFunc{},
	}

	detachFromStartup := context.AfterFunc(ctx, func() { cancelLifetime(ctx.Err()) })
	defer detachFromStartup()
	if err := s.startCluster(lifetime); err != nil {
		// If a component has exited, err is only a consequence of that.
		rootCause := cmp.Or(context.Cause(lifetime), err)
		return nil, errors.Join(rootCause, s.Stop())
	}
	return s, nil
}

func (s *Sandbox) startCluster(ctx context.Context) error {
	s.reportProgress("Starting etcd and kube-apiserver")
	if err := s.startAPIServer(ctx); err != nil {
		return err
	}
	if s.opts.KubernetesOnly {
		return s.startKubernetesControllers()
	}

	s.reportProgress("Installing Berth's CRDs, RBAC and admission policies")
	if err := s.installManifests(ctx); err != nil {
		return fmt.Errorf("installing the manifests: %w", err)
	}
	if !s.opts.APIServerOnly {
		s.reportProgress("Starting the controllers and the simulated nodes")
		if err := s.startControllersAndNodes(ctx); err != nil {
			return err
		}
	}
	return s.waitForAdmissionPolicies(ctx)
}

func (s *Sandbox) startAPIServer(ctx context.Context) error {
	adminConfig, err := controlplane.Start(ctx, s.Dir, s.opts.KubernetesOnly, s.addComponent)
	if err != nil {
		return err
	}
	adminClient, err := client.New(adminConfig, client.Options{Scheme: kube.NewScheme()})
	if err != nil {
		return fmt.Errorf("creating the admin client: %w", err)
	}
	s.AdminConfig = adminConfig
	s.adminClient = adminClient
	return nil
}

func (s *Sandbox) startControllersAndNodes(ctx context.Context) error {
	if err := s.startKubernetesControllers(); err != nil {
		return err
	}
	if err := s.addBerthComponent(ctx, Controller, "--min-history="+MinHistory.String(), "--usage-period="+usagePeriod.String()); err != nil {
		return err
	}
	if !s.opts.NoScheduler {
		if err := s.addBerthComponent(ctx, Scheduler); err != nil {
			return err
		}
	}
	if err := s.startNodes(ctx); err != nil {
		return fmt.Errorf("starting the simulated nodes: %w", err)
	}
	if s.opts.NoDefaultScheduler {
		return nil
	}
	return controlplane.WaitForScheduler(ctx, s.AdminConfig)
}

func (s *Sandbox) startKubernetesControllers() error {
	if err := controlplane.StartControllers(s.addComponent); err != nil {
		return err
	}
	if s.opts.NoDefaultScheduler {
		return nil
	}
	return controlplane.StartScheduler(s.addComponent)
}

// StartProcess starts one of Berth's binaries without supervision, so the caller may stop or kill it. If config is nil,
// the process runs as the service account with the same name.
func (s *Sandbox) StartProcess(ctx context.Context, name string, config *rest.Config, args ...string) (*process.Process, error) {
	kubeconfigFlag, err := s.prepareKubeconfigFlag(ctx, name, config)
	if err != nil {
		return nil, err
	}
	return s.startTrackedProcess(name, append([]string{kubeconfigFlag}, args...)...)
}

// prepareKubeconfigFlag writes config to a new file, and returns the --kubeconfig flag for it. If config is nil, the file
// has the credentials of the service account name.
func (s *Sandbox) prepareKubeconfigFlag(ctx context.Context, name string, config *rest.Config) (string, error) {
	if config == nil {
		serviceAccountConfig, err := s.NewServiceAccountConfig(ctx, name)
		if err != nil {
			return "", err
		}
		config = serviceAccountConfig
	}
	dir, err := os.MkdirTemp(s.Dir, filepath.Base(name)+"-")
	if err != nil {
		return "", fmt.Errorf("creating the directory of %s: %w", name, err)
	}
	path := filepath.Join(dir, "kubeconfig")
	if err := controlplane.WriteKubeconfig(config, path); err != nil {
		return "", err
	}
	return "--kubeconfig=" + path, nil
}

// startTrackedProcess starts a process that Stop will kill.
func (s *Sandbox) startTrackedProcess(name string, args ...string) (*process.Process, error) {
	started, err := s.runner.Start(name, args...)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes = append(s.processes, started)
	return started, nil
}

// Wait blocks until ctx is done and returns nil, or until a part of the sandbox fails and returns that failure.
func (s *Sandbox) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-s.lifetime.Done():
		return s.Err()
	}
}

// Err returns the reason why the sandbox has terminated, or nil while it is running.
func (s *Sandbox) Err() error {
	return context.Cause(s.lifetime)
}

// Stop kills every process and removes Dir. There is no graceful shutdown, because no state is kept.
func (s *Sandbox) Stop() error {
	s.cancelLifetime(nil)
	s.goroutines.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, started := range slices.Backward(s.processes) {
		started.Kill()
	}
	return os.RemoveAll(s.Dir)
}
