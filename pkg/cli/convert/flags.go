package convert

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-sh/berth/pkg/core/size"
	rewrite "github.com/berth-sh/berth/pkg/offline/convert"
)

func parseSize(text string) (size.Bytes, error) {
	quantity, err := size.ParseQuantity(strings.TrimSpace(text))
	amount := size.FromQuantity(&quantity)
	if err != nil || amount < size.Mi || amount >= size.Max {
		return 0, fmt.Errorf("%q is not a size; write one with its unit, such as 4Gi", text)
	}
	return amount, nil
}

// sizeFlag implements pflag.Value for an amount of memory.
type sizeFlag struct {
	value *size.Bytes
}

// String returns "" for 0, so that the help text shows no default.
func (f sizeFlag) String() string {
	if *f.value == 0 {
		return ""
	}
	return f.value.ExactString()
}

func (sizeFlag) Type() string {
	return "size"
}

func (f sizeFlag) Set(text string) error {
	amount, err := parseSize(text)
	if err != nil {
		return err
	}
	*f.value = amount
	return nil
}

// BudgetFlag implements pflag.Value for the repeatable --vram. The zero value has no budgets.
type BudgetFlag struct {
	// defaultBudget applies to containers that no name matches. It is 0 if not set.
	defaultBudget size.Bytes
	// budgetsByName has keys of the form WORKLOAD or WORKLOAD/CONTAINER.
	budgetsByName map[string]size.Bytes
	usedNames     []string
}

// String returns "", so that the help text shows no default.
func (*BudgetFlag) String() string {
	return ""
}

// Type returns the syntax of the flag's value.
func (*BudgetFlag) Type() string {
	return "[NAME=]size"
}

// Set adds one value of the flag.
func (f *BudgetFlag) Set(text string) error {
	name, sizeText, hasName := strings.Cut(text, "=")
	if !hasName {
		name = ""
		sizeText = text
	}
	budget, err := parseSize(sizeText)
	if err != nil {
		return err
	}
	if name == "" {
		f.defaultBudget = budget
		return nil
	}
	if f.budgetsByName == nil {
		f.budgetsByName = map[string]size.Bytes{}
	}
	f.budgetsByName[name] = budget
	return nil
}

// findName returns the most specific name that matches a container.
func (f *BudgetFlag) findName(container rewrite.ContainerRef) (string, bool) {
	for _, name := range []string{container.Workload + "/" + container.Name, container.Workload} {
		if _, ok := f.budgetsByName[name]; ok {
			return name, true
		}
	}
	return "", false
}

// useBudget returns the budget for a container, or 0, and records the use for checkAllUsed.
func (f *BudgetFlag) useBudget(container rewrite.ContainerRef) size.Bytes {
	name, ok := f.findName(container)
	if !ok {
		return f.defaultBudget
	}
	// The workload's name counts as used even if each of its containers has a budget of its own.
	f.usedNames = append(f.usedNames, name, container.Workload)
	return f.budgetsByName[name]
}

// checkAllUsed returns an error for a name that matched no container, since that is probably a typing error.
func (f *BudgetFlag) checkAllUsed() error {
	for _, name := range slices.Sorted(maps.Keys(f.budgetsByName)) {
		if !slices.Contains(f.usedNames, name) {
			return fmt.Errorf("--vram %s: no workload or container of that name has a slot without a size", name)
		}
	}
	return nil
}
