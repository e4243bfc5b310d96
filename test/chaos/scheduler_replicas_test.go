package chaos

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/berth-sh/berth/pkg/sandbox"
	"github.com/berth-sh/berth/pkg/sandbox/process"
	"github.com/berth-sh/berth/test/harness"
)

// schedulerReplicas keeps two berth-scheduler processes running, of which one holds the Lease.
type schedulerReplicas struct {
	cluster *harness.Cluster
	config  *rest.Config
	// processes has the current process of each replica, or nil if that failed to start.
	processes [2]atomic.Pointer[process.Process]
}

func startSchedulerReplicas(c *harness.Cluster, config *rest.Config) *schedulerReplicas {
	replicas := &schedulerReplicas{cluster: c, config: config}
	var supervisors sync.WaitGroup
	c.T().Cleanup(supervisors.Wait)
	for i := range replicas.processes {
		replica := &replicas.processes[i]
		replica.Store(replicas.startProcess())
		supervisors.Go(func() {
			replicas.superviseReplica(replica)
		})
	}
	return replicas
}

// startProcess starts one berth-scheduler. On failure it marks the test as failed and returns nil, because the
// supervisors' goroutines may not end the test.
func (s *schedulerReplicas) startProcess(args ...string) *process.Process {
	scheduler, err := s.cluster.StartProcess(context.WithoutCancel(s.cluster.Context()), sandbox.Scheduler, s.config,
		args...)
	if err != nil {
		s.cluster.T().Error(err)
	}
	return scheduler
}

// superviseReplica restarts a replica one second after each exit, as a kubelet would, until the test ends.
func (s *schedulerReplicas) superviseReplica(replica *atomic.Pointer[process.Process]) {
	ctx := s.cluster.Context()
	for scheduler := replica.Load(); scheduler != nil; scheduler = replica.Load() {
		select {
		case <-ctx.Done():
			scheduler.Kill()
			return
		case <-scheduler.Exited():
		}
		s.reportIfCrashed(scheduler)
		time.Sleep(time.Second)
		if ctx.Err() != nil {
			return
		}
		replica.Store(s.startProcess())
	}
}

// reportIfCrashed fails the test if an exited scheduler crashed by itself.
func (s *schedulerReplicas) reportIfCrashed(scheduler *process.Process) {
	if scheduler.HasCrashed() {
		s.cluster.T().Error(scheduler.ExitError())
	}
}

func (s *schedulerReplicas) waitForLeader() *process.Process {
	var leader *process.Process
	s.cluster.WaitUntil(func() error {
		for i := range s.processes {
			leader = s.processes[i].Load()
			if isScheduling(leader) {
				return nil
			}
		}
		return errors.New("no scheduler is the leader")
	})
	return leader
}

// isScheduling reports whether a scheduler has loaded the cluster's state, which only a leader does.
func isScheduling(scheduler *process.Process) bool {
	return scheduler.LogContains("Allocation state is complete")
}
