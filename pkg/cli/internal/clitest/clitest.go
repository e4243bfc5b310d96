// Package clitest runs commands in unit tests, with fake clients and a fake clock.
package clitest

import (
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-sh/berth/pkg/cli/internal/factory"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/view"
)

// Factory implements factory.Factory.
type Factory struct {
	FakeClock *clocktesting.FakeClock
	// ExplicitNamespace is the value of --namespace. If it is empty, the current namespace is "default".
	ExplicitNamespace string
	// Stdin is the standard input of the commands that Execute runs.
	Stdin string
	// FakeTerminal is the terminal that the commands write to.
	FakeTerminal printers.Terminal

	clients *view.Clients
}

// NewFactory returns a Factory whose clock is at 2027-01-01T12:00:00Z. Nil clients stand for no cluster.
func NewFactory(clients *view.Clients) *Factory {
	return &Factory{
		FakeClock: clocktesting.NewFakeClock(time.Date(2027, time.January, 1, 12, 0, 0, 0, time.UTC)),
		clients:   clients,
	}
}

// Namespace returns ExplicitNamespace, or else the default namespace.
func (f *Factory) Namespace() (string, bool, error) {
	if f.ExplicitNamespace == "" {
		return metav1.NamespaceDefault, false, nil
	}
	return f.ExplicitNamespace, true, nil
}

// HasCluster reports whether the Factory has clients.
func (f *Factory) HasCluster() bool {
	return f.clients != nil
}

// ContextName returns "test".
func (f *Factory) ContextName() string {
	return "test"
}

// NewClients returns the clients that the Factory was created with.
func (f *Factory) NewClients() (*view.Clients, error) {
	return f.clients, nil
}

// NewClientsWithTimeout returns the same clients as NewClients, and ignores the timeout.
func (f *Factory) NewClientsWithTimeout(time.Duration) (*view.Clients, error) {
	return f.clients, nil
}

// Clock returns FakeClock.
func (f *Factory) Clock() clock.Clock {
	return f.FakeClock
}

// Terminal returns FakeTerminal.
func (f *Factory) Terminal() printers.Terminal {
	return f.FakeTerminal
}

// NewCommandFunc is the constructor of a verb.
type NewCommandFunc func(factory.Factory, genericiooptions.IOStreams) *cobra.Command

// Result is what a command wrote and returned.
type Result struct {
	Stdout string
	Stderr string
	Err    error
}

// Execute creates a command with newCommand, and runs it with the given arguments.
func (f *Factory) Execute(t *testing.T, newCommand NewCommandFunc, args ...string) Result {
	t.Helper()
	streams, stdin, stdout, stderr := genericiooptions.NewTestIOStreams()
	stdin.WriteString(f.Stdin)
	cmd := newCommand(f, streams)
	cmd.SilenceUsage = true
	cmd.SilenceErrors = true
	// With nil arguments, cobra would parse those of the test binary.
	cmd.SetArgs(append([]string{}, args...))
	err := cmd.ExecuteContext(t.Context())
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Err: err}
}

// RequireError fails the test unless the command's error contains expected or, if expected is empty, there is no error.
func (r Result) RequireError(t *testing.T, expected string) {
	t.Helper()
	if expected == "" && r.Err != nil {
		t.Fatalf("the command failed: %v", r.Err)
	}
	if expected != "" && (r.Err == nil || !strings.Contains(r.Err.Error(), expected)) {
		t.Fatalf("the error is %v, expected one that contains %q", r.Err, expected)
	}
}

// SplitLines returns the lines of text, each with its whitespace collapsed, so that tests ignore column widths.
func SplitLines(text string) []string {
	var lines []string
	for line := range strings.Lines(text) {
		lines = append(lines, CollapseWhitespace(line))
	}
	return lines
}

// CollapseWhitespace replaces each run of whitespace with one space, and removes it at both ends.
func CollapseWhitespace(text string) string {
	return strings.Join(strings.Fields(text), " ")
}
