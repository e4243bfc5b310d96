package harness

import (
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"k8s.io/client-go/rest"

	"github.com/berth-sh/berth/pkg/sandbox"
	"github.com/berth-sh/berth/pkg/sandbox/controlplane"
	"github.com/berth-sh/berth/pkg/sandbox/process"
)

// StartScheduler runs berth-scheduler until the test ends. If config is nil, the scheduler uses its service account.
func (c *Cluster) StartScheduler(config *rest.Config, args ...string) *process.Process {
	c.t.Helper()
	scheduler, err := c.StartProcess(c.Context(), sandbox.Scheduler, config, args...)
	c.RequireNoError(err)
	c.t.Cleanup(func() {
		scheduler.Stop()
		if c.t.Failed() {
			c.t.Logf("end of the berth-scheduler log:\n%s", scheduler.ReadLogTail())
		}
	})
	return scheduler
}

// CrashAPIServer kills kube-apiserver, and returns when its replacement is ready. Like a kubelet, it restarts a server
// that is stuck in its post-start hooks. The timeout doubles each time, because startup is slow on a busy machine.
func (c *Cluster) CrashAPIServer() {
	c.t.Helper()
	// The first start stored the default roles, and reconciling them again is slow on a busy machine.
	const excludedReadinessCheck = "poststarthook/rbac/bootstrap-roles"
	for _, timeout := range []time.Duration{30 * time.Second, time.Minute, 2 * time.Minute} {
		c.RequireNoError(c.CrashComponent(sandbox.APIServer))
		err := controlplane.WaitForAPIServer(c.Context(), c.AdminConfig, timeout, excludedReadinessCheck)
		if err == nil {
			return
		}
		c.t.Logf("kube-apiserver is not ready %s after its start: %v", timeout, err)
		c.RequireNoError(c.Err())
	}
	c.t.Fatal("kube-apiserver did not become ready after three starts")
}

// ConnectToEtcd returns a client of the sandbox's etcd. The client is closed when the test ends.
func (c *Cluster) ConnectToEtcd() *etcd.Client {
	c.t.Helper()
	etcdClient, err := controlplane.ConnectToEtcd(c.Dir)
	c.RequireNoError(err)
	c.t.Cleanup(func() {
		_ = etcdClient.Close()
	})
	return etcdClient
}
