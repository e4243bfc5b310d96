// Command kubectl-berth is Berth's kubectl plugin. It shows GPU allocations and usage, and why a pod is pending.
package main

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // Registers the authentication providers that kubectl supports.

	"github.com/berth-sh/berth/pkg/cli"
)

// completionPrefix starts the name of the executable that kubectl runs for a plugin's shell completion. That executable
// can be a symbolic link to this one.
const completionPrefix = "kubectl_complete-"

// maxGCDelay is longer than a command takes to read a cluster of 5,000 nodes.
const maxGCDelay = 20 * time.Second

func main() {
	cli.DelayFirstGarbageCollection(maxGCDelay)
	cmd := cli.NewCommand(genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr})
	if strings.HasPrefix(filepath.Base(os.Args[0]), completionPrefix) {
		cmd.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	}
	if err := cmd.Execute(); err != nil {
		cli.PrintError(os.Stderr, err)
		os.Exit(1)
	}
}
