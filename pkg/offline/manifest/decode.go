package manifest

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// variablePattern matches a value that Flux, Argo Workflows or a similar tool replaces as a whole.
var variablePattern = regexp.MustCompile(`^(\$\{[^}]*\}|\{\{.*\}\})[A-Za-z]{0,2}$`)

// decodeStrictly decodes an object as the API server would. The result is nil if the scheme does not have its kind.
func (s *Set) decodeStrictly(object *yaml.Node) (runtime.Object, error) {
	if err := checkQuantities(object); err != nil {
		return nil, err
	}
	objectJSON, err := yamledit.ToJSON(object)
	if err != nil {
		return nil, err
	}
	typed, _, err := s.decoder.Decode(objectJSON, nil, nil)
	switch {
	case runtime.IsNotRegisteredError(err):
		return nil, nil
	case runtime.IsMissingVersion(err):
		return nil, errors.New("the object has no apiVersion")
	default:
		return typed, describeDecodingError(err)
	}
}

// describeDecodingError replaces the error for a malformed quantity, which quotes a regular expression.
func describeDecodingError(err error) error {
	if errors.Is(err, resource.ErrFormatWrong) || errors.Is(err, resource.ErrSuffix) {
		return errors.New("a resource is not a quantity; write one such as 8Gi, 8G or 500m")
	}
	return err
}

// checkQuantities rejects a quantity that would take minutes to decode or to compare.
func checkQuantities(object *yaml.Node) error {
	quantityFields := []string{
		"limits", "requests", "hard", "used", "overhead", "podFixed", "default", "defaultRequest", "max", "min",
		"maxLimitRequestRatio", "sizeLimit", "divisor", "reserved", "allocatedResources", "capacity", "template", "vram",
	}
	var err error
	yamledit.Visit(object, func(node *yaml.Node) {
		for key, value := range yamledit.Entries(node) {
			if !slices.Contains(quantityFields, key.Value) {
				continue
			}
			err = errors.Join(err, checkQuantity(key, value))
			for name, amount := range yamledit.Entries(value) {
				err = errors.Join(err, checkQuantity(name, amount))
			}
		}
	})
	return err
}

// checkQuantity accepts text that is not a number at all, since the field may have another meaning in some kinds.
func checkQuantity(name, amount *yaml.Node) error {
	isNumber := amount.Value != "" && strings.ContainsRune("+-.0123456789", rune(amount.Value[0]))
	if _, err := size.ParseQuantity(amount.Value); isNumber && errors.Is(err, size.ErrAbsurdQuantity) {
		return fmt.Errorf("%s: %w", name.Value, err)
	}
	return nil
}

// hasVariable reports whether a value in object is substituted before the object is used.
func hasVariable(object *yaml.Node) bool {
	isFound := false
	yamledit.Visit(object, func(node *yaml.Node) {
		isFound = isFound || variablePattern.MatchString(node.Value)
	})
	return isFound
}
