// Package ui implements `kubectl berth ui`, which serves a read-only web page on loopback.
package ui

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/berth-sh/berth/pkg/cli/internal/factory"
	"github.com/berth-sh/berth/pkg/web"
)

// defaultAddress has a fixed port, so that a link works for everyone who runs the command on the same cluster.
const defaultAddress = "127.0.0.1:8419"

const long = `Serve a read-only web page with the cards, their usage, and the reasons that pods are pending.

The page is served from this machine, on loopback, and reads the cluster with your credentials. The
command prints an address with a random token, without which the page shows nothing, and runs until
it is interrupted. If you may not read all namespaces, the page shows the current one.`

const example = `  # Serve the page, and print its address.
  kubectl berth ui

  # Serve a second cluster on any free port.
  kubectl berth ui --context staging --address 127.0.0.1:0`

// Options are the flags and dependencies of the command.
type Options struct {
	genericiooptions.IOStreams
	Address string

	serverOptions web.Options
}

// NewCommand returns the ui command.
func NewCommand(f factory.Factory, streams genericiooptions.IOStreams) *cobra.Command {
	o := &Options{IOStreams: streams}
	cmd := &cobra.Command{
		Use:               "ui",
		Short:             "Serve a read-only web page on this machine",
		Long:              long,
		Example:           example,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.Complete(f); err != nil {
				return err
			}
			if err := o.Validate(); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return o.Run(ctx)
		},
	}
	cmd.Flags().StringVar(&o.Address, "address", defaultAddress, "The loopback HOST:PORT to listen on. Port 0 chooses a free port.")
	return cmd
}

// Complete fills in the options that come from the environment.
func (o *Options) Complete(f factory.Factory) error {
	if !f.HasCluster() {
		return errors.New("no cluster is configured: set KUBECONFIG, or use --kubeconfig or --context")
	}
	namespace, _, err := f.Namespace()
	if err != nil {
		return fmt.Errorf("determining the current namespace: %w", err)
	}
	clients, err := f.NewClients()
	if err != nil {
		return err
	}
	o.serverOptions = web.Options{Clients: clients, ContextName: f.ContextName(), Namespace: namespace, Clock: f.Clock()}
	return nil
}

// Validate returns an error if the options are invalid.
func (o *Options) Validate() error {
	if err := web.ValidateAddress(o.Address); err != nil {
		return fmt.Errorf("invalid --address: %w", err)
	}
	return nil
}

// Run prints the page's URL, and serves the page until ctx is done.
func (o *Options) Run(ctx context.Context) error {
	server, err := web.NewServer(o.serverOptions)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", o.Address)
	if err != nil {
		return fmt.Errorf("%w; choose another port with --address, or any free one with --address 127.0.0.1:0", err)
	}
	if _, err := fmt.Fprintln(o.Out, server.FormatURL(listener.Addr())); err != nil {
		return errors.Join(fmt.Errorf("writing the URL: %w", err), listener.Close())
	}
	_, _ = fmt.Fprintln(o.ErrOut, "Open that address in a browser on this machine. Ctrl-C stops the server.")
	return server.Serve(ctx, listener)
}
