package flags

import (
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
)

// CardSelectorUsage is the help text of a --selector that applies to GPUCards.
const CardSelectorUsage = "Label selector for GPUCards, such as berth.sh/model=arc-b580."

// AddSelectorFlag registers --selector, which is parsed into selector. The default matches everything.
func AddSelectorFlag(cmd *cobra.Command, selector *labels.Selector, usage string) {
	*selector = labels.Everything()
	cmd.Flags().VarP(selectorValue{selector: selector}, "selector", "l", usage)
}

// selectorValue implements pflag.Value.
type selectorValue struct {
	selector *labels.Selector
}

func (v selectorValue) String() string {
	return (*v.selector).String()
}

func (selectorValue) Type() string {
	return "string"
}

func (v selectorValue) Set(text string) error {
	selector, err := labels.Parse(text)
	if err != nil {
		return err
	}
	*v.selector = selector
	return nil
}
