package cuda

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

const inspectCommandName = "inspect-cuda"

// Inspect lists the GPUs with the library at libraryPath, in a child process that runs the current executable. The
// executable must register NewInspectCommand.
func Inspect(ctx context.Context, libraryPath string) ([]Info, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "/proc/self/exe", inspectCommandName, libraryPath)
	cmd.Stderr = &stderr
	// On a Jetson, the library depends on others in its directory. Any other directory must stay off the search path,
	// because it may contain the C library of the node, which differs from that of this executable.
	if libraryDir := filepath.Dir(libraryPath); filepath.Base(libraryDir) == "nvidia" {
		cmd.Env = append(os.Environ(), "LD_LIBRARY_PATH="+libraryDir)
	}
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("running %s: %w: %.300s", inspectCommandName, err, strings.TrimSpace(stderr.String()))
	}
	var gpus []Info
	if err := json.Unmarshal(stdout, &gpus); err != nil {
		return nil, fmt.Errorf("decoding the output of %s: %w", inspectCommandName, err)
	}
	return gpus, nil
}

// NewInspectCommand returns the hidden subcommand that Inspect runs.
func NewInspectCommand() *cobra.Command {
	return &cobra.Command{
		Use:    inspectCommandName + " LIBRARY",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return printGPUs(cmd.OutOrStdout(), args[0])
		},
	}
}

// printGPUs writes the Info of each GPU as a JSON array.
func printGPUs(out io.Writer, libraryPath string) error {
	library, err := Open(libraryPath)
	if err != nil {
		return err
	}
	gpus, err := library.ListGPUs()
	if err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(gpus)
}
