package jobspec

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/kubernetes/third_party/forked/golang/expansion"
	"k8s.io/utils/ptr"
)

// The values of fieldRef.fieldPath that a worker provides.
const (
	fieldPathName      = "metadata.name"
	fieldPathNamespace = "metadata.namespace"
	fieldPathNodeName  = "spec.nodeName"
)

// DataReader returns the data of the named ConfigMap or Secret in the Job's namespace.
type DataReader func(name string) (map[string]string, error)

// EnvironmentSources provide the values that a container's environment refers to.
type EnvironmentSources struct {
	WorkerName    string
	ReadConfigMap DataReader
	ReadSecret    DataReader
}

// ResolveEnvironment returns the container's variables by name, with the kubelet's precedence and expansion.
func (s *Spec) ResolveEnvironment(sources EnvironmentSources) (map[string]string, error) {
	environment := map[string]string{}
	for index, source := range s.Container().EnvFrom {
		data, err := sources.readAll(source)
		if err != nil {
			return nil, fmt.Errorf("%s.envFrom[%d]: %w", containerPath, index, err)
		}
		for key, value := range data {
			environment[source.Prefix+key] = value
		}
	}
	for index, variable := range s.Container().Env {
		if variable.ValueFrom == nil {
			environment[variable.Name] = expandReferences(variable.Value, environment)
			continue
		}
		value, exists, err := sources.readValue(s.Pod, variable.ValueFrom)
		if err != nil {
			return nil, fmt.Errorf("%s.env[%d].valueFrom: %w", containerPath, index, err)
		}
		if exists {
			environment[variable.Name] = value
		}
	}
	return environment, nil
}

// expandReferences replaces each $(NAME) in text whose variable is in environment.
func expandReferences(text string, environment map[string]string) string {
	return expansion.Expand(text, expansion.MappingFuncFor(environment))
}

func (s EnvironmentSources) readAll(source corev1.EnvFromSource) (map[string]string, error) {
	if source.SecretRef != nil {
		return s.ReadSecret.readObject(source.SecretRef.Name, source.SecretRef.Optional)
	}
	return s.ReadConfigMap.readObject(source.ConfigMapRef.Name, source.ConfigMapRef.Optional)
}

func (s EnvironmentSources) readValue(pod *corev1.Pod, source *corev1.EnvVarSource) (value string, exists bool, err error) {
	switch {
	case source.SecretKeyRef != nil:
		return s.ReadSecret.readKey(source.SecretKeyRef.Name, source.SecretKeyRef.Key, source.SecretKeyRef.Optional)
	case source.ConfigMapKeyRef != nil:
		return s.ReadConfigMap.readKey(source.ConfigMapKeyRef.Name, source.ConfigMapKeyRef.Key, source.ConfigMapKeyRef.Optional)
	default:
		valuesByFieldPath := map[string]string{fieldPathName: pod.Name, fieldPathNamespace: pod.Namespace, fieldPathNodeName: s.WorkerName}
		return valuesByFieldPath[source.FieldRef.FieldPath], true, nil
	}
}

// readObject returns no data for an optional object that does not exist. An object that the credential may not read is
// an error even if it is optional, because it may exist.
func (read DataReader) readObject(name string, isOptional *bool) (map[string]string, error) {
	data, err := read(name)
	if apierrors.IsNotFound(err) && ptr.Deref(isOptional, false) {
		return nil, nil
	}
	return data, err
}

func (read DataReader) readKey(name, key string, isOptional *bool) (value string, exists bool, err error) {
	data, err := read.readObject(name, isOptional)
	if err != nil {
		return "", false, err
	}
	value, exists = data[key]
	if !exists && !ptr.Deref(isOptional, false) {
		return "", false, fmt.Errorf("%q has no key %q", name, key)
	}
	return value, exists, nil
}
