package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/go-logr/logr"
	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/pkg/agent/nri"
)

// acquireNode returns the locked state directory. If another agent has the lock, as the old one does during an upgrade,
// and preflight succeeds, this agent becomes its standby: it connects the standby plugin, calls onStandby, and waits for
// the lock. The standby plugin stays connected until standbyCtx ends, which must be after this agent has connected to
// the runtime itself.
func acquireNode(
	standbyCtx context.Context, stateDir string, connector nri.Connector, preflight func() error, onStandby func(),
) (*os.File, error) {
	lockedDir, err := lockStateDir(stateDir)
	if !errors.Is(err, unix.EWOULDBLOCK) {
		return lockedDir, err
	}
	if err := preflight(); err != nil {
		return nil, fmt.Errorf("checking whether this agent can take over from the running one: %w", err)
	}

	// A failed attempt counts too, so that a node whose runtime has no NRI does not hold up a rollout.
	attempted := make(chan struct{})
	go connector.RunStandby(standbyCtx, sync.OnceFunc(func() { close(attempted) }))
	select {
	case <-attempted:
	case <-standbyCtx.Done():
		return nil, standbyCtx.Err()
	}

	announcement, err := announceStandby(stateDir)
	if err != nil {
		return nil, fmt.Errorf("announcing the standby: %w", err)
	}
	defer announcement.Close() //nolint:errcheck // The descriptor only holds the lock.
	logr.FromContextOrDiscard(standbyCtx).Info("Ready to take over when the node's other berth-agent exits", "stateDir", stateDir)
	onStandby()
	return waitForStateLock(standbyCtx, stateDir)
}
