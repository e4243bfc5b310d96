package main

import (
	"fmt"
	"strings"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/berth-sh/berth/pkg/cli"
)

func renderCLIPage() string {
	page := &strings.Builder{}
	page.WriteString("# kubectl berth\n\n")
	page.WriteString("Every command also takes kubectl's own flags, such as `--namespace`, `--context` and `--as`. ")
	page.WriteString("[Output and flags](cli-conventions.md) describes the flags that the commands share.\n")
	for _, command := range cli.NewCommand(genericiooptions.IOStreams{}).Commands() {
		fmt.Fprintf(page, "\n## %s\n\n%s.\n\n", command.Name(), command.Short)
		fmt.Fprintf(page, "```\nkubectl berth %s\n", command.Use)
		for _, section := range []string{command.Long, command.Example, command.LocalFlags().FlagUsages()} {
			if section != "" {
				fmt.Fprintf(page, "\n%s\n", strings.TrimRight(section, "\n"))
			}
		}
		page.WriteString("```\n")
	}
	return page.String()
}
