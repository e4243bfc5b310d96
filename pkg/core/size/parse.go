package size

import (
	"errors"
	"regexp"

	"k8s.io/apimachinery/pkg/api/resource"
)

// maxQuantityLength is more than any meaningful quantity needs.
const maxQuantityLength = 64

var (
	// ErrAbsurdQuantity means that a quantity has too many digits to be meaningful.
	ErrAbsurdQuantity = errors.New("the number has too many digits")

	longExponentPattern = regexp.MustCompile(`[0-9.][eE][-+]?0*[1-9][0-9]{2,}$`)
	// annotationPattern equals berth.sizePattern in the chart. It excludes an exponent.
	annotationPattern = regexp.MustCompile(`^[0-9]{1,18}([.][0-9]{1,9})?([KMGT]i|[kMGT])?$`)
)

// ParseQuantity is resource.ParseQuantity for untrusted text. It rejects a value such as 1e999999999, whose parsing or
// comparison would take minutes.
func ParseQuantity(text string) (resource.Quantity, error) {
	if len(text) > maxQuantityLength || longExponentPattern.MatchString(text) {
		return resource.Quantity{}, ErrAbsurdQuantity
	}
	return resource.ParseQuantity(text)
}

// ParseAnnotation parses a size in the value of an annotation. It accepts the same values as the admission policies.
func ParseAnnotation(value string) (parsed Bytes, isValid bool) {
	if !annotationPattern.MatchString(value) {
		return 0, false
	}
	quantity, err := resource.ParseQuantity(value)
	if err != nil {
		return 0, false
	}
	return FromQuantity(&quantity), true
}
