// Package golden embeds the objects and files that release c858ada stored, and tests that the current code still
// reads them.
package golden

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-sh/berth/test/fixture"
)

//go:embed testdata
var testdata embed.FS

// ReadFile returns a file of testdata, such as "cluster/fleet.yaml".
func ReadFile(t testing.TB, name string) []byte {
	t.Helper()
	content, err := testdata.ReadFile(path.Join("testdata", name))
	fixture.RequireNoError(t, err)
	return content
}

// ReadObjects returns the items of the Kubernetes List in a file of testdata.
func ReadObjects(t testing.TB, name string) []unstructured.Unstructured {
	t.Helper()
	var list unstructured.UnstructuredList
	fixture.RequireNoError(t, list.UnmarshalJSON(ReadFile(t, name)))
	return list.Items
}

// CheckPreserved returns an error unless the JSON encoding of actual has every value of the JSON document stored.
// Additional object keys are allowed, since later releases may add optional fields.
func CheckPreserved(stored []byte, actual any) error {
	encoded, err := json.Marshal(actual)
	if err != nil {
		return fmt.Errorf("encoding the actual value: %w", err)
	}
	storedValue, err := decodeJSON(stored)
	if err != nil {
		return fmt.Errorf("decoding the stored document: %w", err)
	}
	actualValue, err := decodeJSON(encoded)
	if err != nil {
		return fmt.Errorf("decoding the actual value: %w", err)
	}
	return compareValues("$", storedValue, actualValue)
}

// decodeJSON keeps numbers as json.Number, because float64 would round large integers.
func decodeJSON(document []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	return value, err
}

// compareValues compares two decoded JSON values recursively. jsonPath locates them in the error.
func compareValues(jsonPath string, stored, actual any) error {
	var differences []error
	switch stored := stored.(type) {
	case map[string]any:
		actualObject, _ := actual.(map[string]any)
		for key, value := range stored {
			differences = append(differences, compareValues(jsonPath+"."+key, value, actualObject[key]))
		}
	case []any:
		actualArray, _ := actual.([]any)
		if len(actualArray) != len(stored) {
			return fmt.Errorf("%s has %d elements, expected %d", jsonPath, len(actualArray), len(stored))
		}
		for i, value := range stored {
			differences = append(differences, compareValues(fmt.Sprintf("%s[%d]", jsonPath, i), value, actualArray[i]))
		}
	default:
		if stored != actual {
			return fmt.Errorf("%s is %v, expected %v", jsonPath, actual, stored)
		}
	}
	return errors.Join(differences...)
}
