package daemon

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-sh/berth/pkg/agent/nri"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
)

// The node of these tests has no NRI socket, which must not keep a standby from becoming ready.

func passPreflight() error {
	return nil
}

func failPreflight() error {
	return errors.New("the preflight failed")
}

func TestAcquireNodeFailsIfPreflightFails(t *testing.T) {
	stateDir := t.TempDir()
	oldLock, err := lockStateDir(stateDir)
	RequireNoError(t, err)

	_, err = acquireNode(t.Context(), stateDir, nri.Connector{HostRoot: t.TempDir()}, failPreflight, func() {
		t.Fatal("the agent became a standby")
	})

	RequireNoError(t, CheckErrorContains(err, "the preflight failed"), oldLock.Close())
}

func TestAcquireNodeWaitsForOtherAgent(t *testing.T) {
	stateDir := t.TempDir()
	connector := nri.Connector{HostRoot: t.TempDir()}
	oldLock, err := acquireNode(t.Context(), stateDir, connector, failPreflight, func() {
		t.Error("the first agent became a standby")
	})
	RequireNoError(t, err, CheckValue("hasStandby with one agent", hasStandby(stateDir), false))

	newLock, err := acquireNode(t.Context(), stateDir, connector, passPreflight, func() {
		RequireNoError(t, CheckValue("hasStandby with two agents", hasStandby(stateDir), true), oldLock.Close())
	})

	RequireNoError(t, err, CheckValue("hasStandby after the takeover", hasStandby(stateDir), false))
	_, err = lockStateDir(stateDir)
	RequireNoError(t, CheckErrorContains(err, "another berth-agent is using"), newLock.Close())
}

func TestAcquireNodeEndsWithContext(t *testing.T) {
	stateDir := t.TempDir()
	oldLock, err := lockStateDir(stateDir)
	RequireNoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())

	_, err = acquireNode(ctx, stateDir, nri.Connector{HostRoot: t.TempDir()}, passPreflight, cancel)

	RequireNoError(t, CheckValue("whether the wait was canceled", errors.Is(err, context.Canceled), true), oldLock.Close())
}

func TestStandbyExitsIfHealthAddressIsInUse(t *testing.T) {
	apiServer := httptest.NewServer(http.HandlerFunc(func(writer http.ResponseWriter, _ *http.Request) {
		writer.Header().Set("Content-Type", "application/json")
		_, _ = writer.Write([]byte("{}"))
	}))
	defer apiServer.Close()
	host := fakehost.New(t)
	host.WriteFile("kubeconfig", `{current-context: c, contexts: [{name: c, context: {cluster: c}}],
  clusters: [{name: c, cluster: {server: "`+apiServer.URL+`"}}]}`)
	oldLock, err := lockStateDir(host.Path("state"))
	RequireNoError(t, err)
	oldListener, err := net.Listen("tcp", "127.0.0.1:0")
	RequireNoError(t, err)
	opts := &Options{
		Node:          "node",
		HostRoot:      host.Root,
		Connector:     nri.Connector{HostRoot: host.Root},
		stateDir:      "state",
		healthAddress: oldListener.Addr().String(),
		kubeconfig:    &clientcmd.ClientConfigLoadingRules{ExplicitPath: host.Path("kubeconfig")},
	}

	err = runAgent(t.Context(), opts, nil)

	RequireNoError(t, CheckErrorContains(err, "address already in use"), oldListener.Close(), oldLock.Close())
}
