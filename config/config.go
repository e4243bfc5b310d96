// Package config embeds the manifests in this directory, so that the sandbox installs the same objects as a cluster.
package config

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

//go:embed namespace.yaml crd rbac flowcontrol admission fill-scheduler-name
var files embed.FS

// Objects returns every object except the Deployments and the DaemonSet, in the order in which to apply them.
// canMutate includes the objects that require an API server with MutatingAdmissionPolicy.
func Objects(canMutate bool) ([]*unstructured.Unstructured, error) {
	paths := []string{
		"namespace.yaml",
		"crd/generated.yaml",
		"rbac/generated.yaml",
		"flowcontrol/generated.yaml",
		"admission/generated.yaml",
	}
	if canMutate {
		paths = append(paths, "fill-scheduler-name/mutation.yaml", "fill-scheduler-name/validation.yaml")
	}

	var objects []*unstructured.Unstructured
	for _, path := range paths {
		decoded, err := decodeFile(path)
		if err != nil {
			return nil, fmt.Errorf("decoding embedded manifest %s: %w", path, err)
		}
		objects = append(objects, decoded...)
	}
	return objects, nil
}

// decodeFile returns the objects in the non-empty YAML documents of an embedded file.
func decodeFile(path string) ([]*unstructured.Unstructured, error) {
	content, err := files.ReadFile(path)
	if err != nil {
		return nil, err
	}
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(content))
	var objects []*unstructured.Unstructured
	for {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err != nil {
			return nil, err
		}
		if object.Object != nil {
			objects = append(objects, object)
		}
	}
}
