package printers

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/util/jsonpath"
	"k8s.io/kubectl/pkg/cmd/get"

	"github.com/berth-sh/berth/pkg/core/size"
)

// SortKeys maps each name that --sort-by accepts to a JSONPath into an item of the verb's JSON output.
type SortKeys map[string]string

func (k SortKeys) listNames() []string {
	return slices.Sorted(maps.Keys(k))
}

func (k SortKeys) describeValues() string {
	const jsonPathDescription = "a JSONPath into an item of -o json"
	if len(k) == 0 {
		return jsonPathDescription
	}
	return strings.Join(k.listNames(), ", ") + " or " + jsonPathDescription
}

// sortOrder is the parsed value of --sort-by.
type sortOrder struct {
	path *jsonpath.JSONPath
	// isNamed is set for one of SortKeys. Such a key sorts the largest number first, as in kubectl top. A JSONPath
	// sorts in ascending order, as in kubectl get.
	isNamed bool
}

// sortValue is the value of the sort field in one item.
type sortValue struct {
	isPresent bool
	isNumber  bool
	number    float64
	text      string
}

func (f *Flags) parseSortOrder() (sortOrder, error) {
	expression, isNamed := f.sortKeys[strings.ToLower(f.sortBy)]
	if !isNamed {
		expression = f.sortBy
	}
	template, err := get.RelaxedJSONPathExpression(expression)
	if err != nil {
		return sortOrder{}, fmt.Errorf("parsing --sort-by %q: %w", f.sortBy, err)
	}
	path := jsonpath.New("sort-by").AllowMissingKeys(true)
	if err := path.Parse(template); err != nil {
		return sortOrder{}, fmt.Errorf("parsing --sort-by %q: %w", f.sortBy, err)
	}
	return sortOrder{path: path, isNamed: isNamed}, nil
}

// SortItems applies --sort-by to items, which are the items of the verb's JSON output. The sort is stable, and items
// that lack the field come last. kubectl's own sorter is not used, because it exits the process on a field that it
// cannot compare.
func SortItems[Item any](flags *Flags, items []Item) error {
	if !flags.IsSorted() || len(items) == 0 {
		return nil
	}
	order, err := flags.parseSortOrder()
	if err != nil {
		return err
	}
	type entry struct {
		item  Item
		value sortValue
	}
	entries := make([]entry, len(items))
	for index := range items {
		value, err := order.readValue(&items[index])
		if err != nil {
			return fmt.Errorf("evaluating --sort-by %q: %w", flags.sortBy, err)
		}
		entries[index] = entry{item: items[index], value: value}
	}
	if !order.isNamed && !slices.ContainsFunc(entries, func(e entry) bool { return e.value.isPresent }) {
		return fmt.Errorf("no item has the field of --sort-by %q; specify %s", flags.sortBy, flags.sortKeys.describeValues())
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return order.compareValues(a.value, b.value) })
	for index := range entries {
		items[index] = entries[index].item
	}
	return nil
}

func (o sortOrder) readValue(item any) (sortValue, error) {
	raw, err := json.Marshal(item)
	if err != nil {
		return sortValue{}, err
	}
	var document any
	if err := json.Unmarshal(raw, &document); err != nil {
		return sortValue{}, err
	}
	results, err := o.path.FindResults(document)
	if err != nil || len(results) == 0 || len(results[0]) == 0 {
		return sortValue{}, err
	}
	switch value := results[0][0].Interface().(type) {
	case nil:
		return sortValue{}, nil
	case float64:
		return sortValue{isPresent: true, isNumber: true, number: value}, nil
	case bool:
		return sortValue{isPresent: true, text: fmt.Sprint(value)}, nil
	case string:
		// The named keys select numbers or names, and a name such as "1k" is not a quantity.
		if quantity, err := size.ParseQuantity(value); err == nil && !o.isNamed {
			return sortValue{isPresent: true, isNumber: true, number: quantity.AsApproximateFloat64()}, nil
		}
		return sortValue{isPresent: true, text: value}, nil
	default:
		return sortValue{}, errors.New("the field is a list or an object, which has no order")
	}
}

func (o sortOrder) compareValues(a, b sortValue) int {
	switch {
	case a.isPresent != b.isPresent:
		return orderTrueFirst(a.isPresent)
	case a.isNumber != b.isNumber:
		return orderTrueFirst(a.isNumber)
	case !a.isNumber:
		return cmp.Compare(a.text, b.text)
	case o.isNamed:
		return cmp.Compare(b.number, a.number)
	default:
		return cmp.Compare(a.number, b.number)
	}
}

// orderTrueFirst compares two different booleans, of which isFirstTrue is the first.
func orderTrueFirst(isFirstTrue bool) int {
	if isFirstTrue {
		return -1
	}
	return 1
}
