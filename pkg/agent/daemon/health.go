package daemon

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/berth-sh/berth/pkg/agent"
)

const healthReadHeaderTimeout = 10 * time.Second

// healthChecker answers the probes of the agent's pod. It is safe for concurrent use.
type healthChecker struct {
	// isStandby makes a new pod ready, upon which the DaemonSet controller deletes the old one.
	isStandby atomic.Bool
	// agent is nil until the agent has been created.
	agent atomic.Pointer[agent.Agent]
}

// check succeeds unless the agent is starting or deadlocked. The result does not depend on the API server or the
// container runtime, because restarting the agent fixes neither, and the cards' conditions report both.
func (h *healthChecker) check(*http.Request) error {
	nodeAgent := h.agent.Load()
	if nodeAgent != nil {
		nodeAgent.CheckLiveness()
		return nil
	}
	if h.isStandby.Load() {
		return nil
	}
	return errors.New("the agent is starting")
}

// serve serves the health endpoint at address until ctx ends. An empty address disables the endpoint.
func (h *healthChecker) serve(ctx context.Context, address string) error {
	if address == "" {
		return nil
	}
	server := manager.Server{
		Name: "health",
		Server: &http.Server{
			Addr:              address,
			ReadHeaderTimeout: healthReadHeaderTimeout,
			Handler:           healthz.CheckHandler{Checker: h.check},
		},
	}
	return server.Start(ctx)
}
