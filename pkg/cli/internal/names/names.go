// Package names parses and formats object names in kubectl's KIND/NAME syntax.
package names

import (
	"errors"
	"fmt"
	"strings"
)

// ParsePod returns the name in an argument of the form NAME or pod/NAME.
func ParsePod(argument string) (string, error) {
	kind, name, hasKind := strings.Cut(argument, "/")
	if !hasKind {
		return argument, nil
	}
	switch kind {
	case "pod", "pods", "po":
		return name, nil
	default:
		return "", fmt.Errorf("%q is not a pod; select the pods of a workload by their labels, as in -l app=%s, "+
			"or specify the name of a pod, and its namespace with -n", argument, name)
	}
}

// FormatPod returns the name of a pod as `kubectl get -o name` prints it.
func FormatPod(name string) string {
	return "pod/" + name
}

// ParseCard returns the name in an argument of the form NAME or KIND/NAME, such as the result of FormatCard.
func ParseCard(argument string) string {
	return argument[strings.LastIndex(argument, "/")+1:]
}

// ValidateCard returns an error if the result of ParseCard is not a name.
func ValidateCard(name string) error {
	if name == "" {
		return errors.New("the name of a GPUCard must not be empty")
	}
	return nil
}

// FormatCard returns the name of a GPUCard as `kubectl get -o name` prints it.
func FormatCard(name string) string {
	return "gpucard.berth.sh/" + name
}
