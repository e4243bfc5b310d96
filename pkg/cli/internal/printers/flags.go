// Package printers writes the output of all verbs: kubectl's structured formats for programs, and tables and text for
// people. Tables, text and warnings are sanitized, because they can contain strings that other users of the cluster wrote.
package printers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// The values of --output that this package handles itself. The default, a table or text, is the empty string.
const (
	formatJSON  = "json"
	formatYAML  = "yaml"
	formatKYAML = "kyaml"
	formatName  = "name"
	formatWide  = "wide"
)

// Flags are kubectl's output flags. The zero value selects the default format, with no limit on its width.
type Flags struct {
	// ExtraFormats are values of --output that the verb prints itself. Set them before AddFlags.
	ExtraFormats []string
	// Terminal is what tables and text adapt to.
	Terminal Terminal

	format    string
	noHeaders bool
	sortBy    string
	sortKeys  SortKeys
}

// AddFlags registers --output and --no-headers.
func (f *Flags) AddFlags(cmd *cobra.Command) {
	formats := slices.Concat(f.ExtraFormats, []string{formatWide, formatName, formatJSON, formatYAML, formatKYAML})
	usage := fmt.Sprintf("Output format: %s, jsonpath=..., go-template=... or custom-columns=...", strings.Join(formats, ", "))
	cmd.Flags().StringVarP(&f.format, "output", "o", "", usage)
	cmd.Flags().BoolVar(&f.noHeaders, "no-headers", false, "With -o custom-columns, omit the header.")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)))
}

// AddTableFlags registers --sort-by, which accepts the names in sortKeys or a JSONPath. Call it after AddFlags.
func (f *Flags) AddTableFlags(cmd *cobra.Command, sortKeys SortKeys) {
	f.sortKeys = sortKeys
	cmd.Flag("no-headers").Usage = "Print only the rows, with no header, summary or totals."
	cmd.Flags().StringVar(&f.sortBy, "sort-by", "", "Sort by "+sortKeys.describeValues()+".")
	completeKeys := cobra.FixedCompletions(sortKeys.listNames(), cobra.ShellCompDirectiveNoFileComp)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("sort-by", completeKeys))
}

// Validate returns an error if the format is not supported, or if its template or --sort-by is malformed.
func (f *Flags) Validate() error {
	if f.IsSorted() {
		if _, err := f.parseSortOrder(); err != nil {
			return err
		}
	}
	if !f.IsStructured() {
		return nil
	}
	_, err := f.newObjectPrinter()
	return err
}

// Format returns the value of --output.
func (f *Flags) Format() string {
	return f.format
}

// IsWide reports whether tables should have all their columns and rows.
func (f *Flags) IsWide() bool {
	return f.format == formatWide
}

// IsStructured reports whether the output must be written with PrintStructured.
func (f *Flags) IsStructured() bool {
	return f.format != "" && f.format != formatWide && !slices.Contains(f.ExtraFormats, f.format)
}

// IsSorted reports whether --sort-by is set.
func (f *Flags) IsSorted() bool {
	return f.sortBy != ""
}

// HasHeaders reports whether --no-headers is not set.
func (f *Flags) HasHeaders() bool {
	return !f.noHeaders
}

// MaxWidth returns the number of columns that the output should fit, or 0 for no limit. A user who sets --output wide
// or --no-headers gets complete rows, on one line each.
func (f *Flags) MaxWidth() int {
	if f.IsWide() || f.noHeaders {
		return 0
	}
	return f.Terminal.Width
}

// DocumentSeparator returns the text to write between two outputs of a watch.
func (f *Flags) DocumentSeparator() string {
	if f.format == formatYAML {
		return "---\n"
	}
	return "\n"
}
