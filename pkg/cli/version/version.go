// Package version implements `kubectl berth version`.
package version

import (
	"cmp"
	"context"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/berth-sh/berth/pkg/cli/internal/factory"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/view"
)

const long = `Show the version of the plugin, the version of Berth that is installed in the cluster, the images that
its components run, and the version of Kubernetes. What cannot be read from the cluster is reported in a
warning, and does not change the exit status.`

const example = `  kubectl berth version
  kubectl berth version --client
  kubectl berth version -o jsonpath='{.serverVersion}'`

// requestTimeout keeps an unreachable cluster from delaying the command for long.
const requestTimeout = 5 * time.Second

// VersionReport has the versions of the plugin and of the cluster.
type VersionReport struct { //nolint:revive // The name is the report's kind.
	metav1.TypeMeta `json:",inline"`
	// ClientVersion is the version of the plugin.
	ClientVersion        string `json:"clientVersion"`
	view.ClusterVersions `json:",inline"`
}

// Options are the flags and dependencies of the command.
type Options struct {
	genericiooptions.IOStreams
	PrintFlags printers.Flags
	ClientOnly bool

	factory factory.Factory
}

// GetClientVersion returns the module version that the Go toolchain stamped into the binary.
func GetClientVersion() string {
	buildInfo, ok := debug.ReadBuildInfo()
	if !ok {
		return "(unknown)"
	}
	return cmp.Or(buildInfo.Main.Version, "(devel)")
}

// NewCommand returns the version command.
func NewCommand(f factory.Factory, streams genericiooptions.IOStreams) *cobra.Command {
	o := &Options{IOStreams: streams, factory: f}
	o.PrintFlags.Terminal = f.Terminal()
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Show the versions of the plugin and of the cluster",
		Long:    long,
		Example: example,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.PrintFlags.Validate(); err != nil {
				return err
			}
			return o.Run(cmd.Context())
		},
	}
	o.PrintFlags.AddFlags(cmd)
	cmd.Flags().BoolVar(&o.ClientOnly, "client", false, "Show only the plugin's version, and do not contact the cluster.")
	return cmd
}

// Run prints the versions that can be read.
func (o *Options) Run(ctx context.Context) error {
	report := VersionReport{TypeMeta: view.NewReportMeta("VersionReport"), ClientVersion: GetClientVersion()}
	if !o.ClientOnly {
		var err error
		report.ClusterVersions, err = o.readClusterVersions(ctx)
		if err != nil {
			printers.PrintWarningf(o.ErrOut, "%s", err)
		}
	}
	if o.PrintFlags.IsStructured() {
		return o.PrintFlags.PrintStructured(o.Out, report, []string{"version/" + report.ClientVersion})
	}
	return o.PrintFlags.PrintText(o.Out, formatReport(report))
}

func (o *Options) readClusterVersions(ctx context.Context) (view.ClusterVersions, error) {
	clients, err := o.factory.NewClientsWithTimeout(requestTimeout)
	if err != nil {
		return view.ClusterVersions{}, err
	}
	return view.NewReader(clients).ReadVersions(ctx)
}

func formatReport(report VersionReport) *printers.Text {
	text := &printers.Text{}
	text.AddLinef("Client Version: %s", report.ClientVersion)
	if report.KubernetesVersion == "" {
		return text
	}
	text.AddLinef("Server Version: %s", cmp.Or(report.ServerVersion, "unknown"))
	for _, component := range report.Components {
		text.AddLinef("  %s: %s (%s)", component.Name, component.Image, display.FormatCount(component.PodCount, "pod"))
	}
	text.AddLinef("Kubernetes Version: %s", report.KubernetesVersion)
	return text
}
