package flags

import (
	"errors"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DryRun is the value of --dry-run. The zero value performs the change.
type DryRun string

const (
	// DryRunNone performs the change.
	DryRunNone DryRun = ""
	// DryRunClient prints the change, and sends no write to the API server.
	DryRunClient DryRun = "client"
	// DryRunServer sends the change to the API server, which validates it and stores nothing.
	DryRunServer DryRun = "server"
)

// AddFlag registers --dry-run. With no value, or with "true", the flag means DryRunClient.
func (d *DryRun) AddFlag(cmd *cobra.Command) {
	d.AddFlagWithImpliedValue(cmd, DryRunClient)
}

// AddFlagWithImpliedValue is AddFlag for a flag that means implied if it has no value, or is "true".
func (d *DryRun) AddFlagWithImpliedValue(cmd *cobra.Command, implied DryRun) {
	flag := cmd.Flags().VarPF(dryRunValue{dryRun: d, implied: implied}, "dry-run", "",
		`"client" only prints the change, "server" also validates it on the API server, and "none" performs it.`)
	flag.NoOptDefVal = string(implied)
	completeValues := cobra.FixedCompletions([]string{"none", "client", "server"}, cobra.ShellCompDirectiveNoFileComp)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("dry-run", completeValues))
}

// IsSet reports whether the change must not be stored.
func (d DryRun) IsSet() bool {
	return d != DryRunNone
}

// IsClient reports whether no write may be sent to the API server.
func (d DryRun) IsClient() bool {
	return d == DryRunClient
}

// APIOptions returns the DryRun field for the options of a write.
func (d DryRun) APIOptions() []string {
	if !d.IsSet() {
		return nil
	}
	return []string{metav1.DryRunAll}
}

// Suffix returns what kubectl appends to a line such as "pod/llm evicted".
func (d DryRun) Suffix() string {
	switch d {
	case DryRunClient:
		return " (dry run)"
	case DryRunServer:
		return " (server dry run)"
	default:
		return ""
	}
}

// dryRunValue implements pflag.Value.
type dryRunValue struct {
	dryRun  *DryRun
	implied DryRun
}

func (v dryRunValue) String() string {
	return string(*v.dryRun)
}

func (dryRunValue) Type() string {
	return "string"
}

func (v dryRunValue) Set(text string) error {
	switch text {
	case "none", "false":
		*v.dryRun = DryRunNone
	case "true":
		*v.dryRun = v.implied
	case string(DryRunClient), string(DryRunServer):
		*v.dryRun = DryRun(text)
	default:
		return errors.New(`the value must be "none", "client" or "server"`)
	}
	return nil
}
