package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/sandbox/controlplane"
)

const readyMessageFormat = `The sandbox is ready; its cards and kubelets are simulated. Logs are in %s.
To use it from another shell:

  export KUBECONFIG=%q PATH=%q:"$PATH"
  kubectl berth cards
  kubectl berth ui      # Prints the address of a web page that shows the cards.

Ctrl-C stops it.`

// commandOptions holds the flags of berth-sandbox.
type commandOptions struct {
	fleetPath      string
	kubeconfigPath string
	binDir         string
	noScheduler    bool
}

// NewCommand returns the berth-sandbox command.
func NewCommand() *cobra.Command {
	o := &commandOptions{}
	cmd := &cobra.Command{
		Use: "berth-sandbox --fleet FILE --kubeconfig PATH",
		Long: `berth-sandbox runs a local Kubernetes cluster with Berth and simulated GPUs.

The command writes an admin kubeconfig to PATH once the cards are Ready, and runs until
it is interrupted. It then removes all of its processes and files.`,
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return o.run(cmd.Context(), cmd.ErrOrStderr())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.fleetPath, "fleet", "", "Fleet file that describes the nodes and cards.")
	flags.StringVar(&o.kubeconfigPath, "kubeconfig", "", "Where to write the admin kubeconfig.")
	flags.BoolVar(&o.noScheduler, "no-scheduler", false, "Start neither berth-scheduler nor kube-scheduler.")
	flags.StringVar(&o.binDir, "bin-dir", "",
		"Directory with the binaries of etcd, Kubernetes and Berth. The default is the directory of this binary.")
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("fleet"), cmd.MarkFlagRequired("kubeconfig")))
	return cmd
}

func (o *commandOptions) toSandboxOptions(out io.Writer) (Options, error) {
	nodes, err := fleet.ReadFile(o.fleetPath)
	if err != nil {
		return Options{}, err
	}
	binDir := o.binDir
	if binDir == "" {
		executable, err := os.Executable()
		if err != nil {
			return Options{}, fmt.Errorf("finding the default for --bin-dir: %w", err)
		}
		binDir = filepath.Dir(executable)
	}
	return Options{
		Fleet:              nodes,
		BinDir:             binDir,
		NoScheduler:        o.noScheduler,
		NoDefaultScheduler: o.noScheduler,
		IdleDelay:          MinHistory,
		ReportProgress:     func(step string) { _, _ = fmt.Fprintln(out, step) },
	}, nil
}

// run runs a sandbox until ctx is done.
func (o *commandOptions) run(ctx context.Context, out io.Writer) (err error) {
	opts, err := o.toSandboxOptions(out)
	if err != nil {
		return err
	}
	if err := removeStaleKubeconfig(o.kubeconfigPath); err != nil {
		return err
	}
	s, err := Start(ctx, opts)
	if errors.Is(err, context.Canceled) {
		// The user has interrupted the startup.
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Stop()) }()

	if err := controlplane.WriteKubeconfig(s.AdminConfig, o.kubeconfigPath); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, removeKubeconfigOfServer(o.kubeconfigPath, s.AdminConfig.Host)) }()

	absolutePath, err := filepath.Abs(o.kubeconfigPath)
	if err != nil {
		return fmt.Errorf("resolving --kubeconfig: %w", err)
	}
	s.reportProgress(fmt.Sprintf(readyMessageFormat, s.Dir, absolutePath, s.runner.BinDir))
	return s.Wait(ctx)
}
