package ui_test

import (
	"net"
	"testing"

	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/cli/ui"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

// The tests in test/browser run the command when it succeeds.
func TestErrors(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fixture.RequireNoError(t, err)
	t.Cleanup(func() { fixture.RequireNoError(t, listener.Close()) })
	f := clitest.NewFactory(fakecluster.New(t, "nodes: [{name: arc, cards: [arc-b580]}]").Clients())

	f.Execute(t, ui.NewCommand, "--address", listener.Addr().String()).RequireError(t, "choose another port with --address")
	f.Execute(t, ui.NewCommand, "--address", "8080").RequireError(t, `invalid --address: "8080" is not of the form HOST:PORT`)
	clitest.NewFactory(nil).Execute(t, ui.NewCommand, "--address", "127.0.0.1:0").RequireError(t, "no cluster is configured")
}
