package explain_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/scheduling/explain"
)

func TestEveryRuleHasItsOwnCause(t *testing.T) {
	codes := sets.New[explain.ReasonCode]()
	for index, cause := range explain.ListCauses() {
		if cause.Code == "" || cause.Description == "" || codes.Has(cause.Code) {
			t.Errorf("the cause at index %d is %+v, expected a unique code and a description", index, cause)
		}
		codes.Insert(cause.Code)
	}
}
