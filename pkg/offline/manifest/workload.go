package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/offline/kinds"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// newWorkload returns the pods of one template of object.
func newWorkload(object *kinds.Object, template *kinds.PodTemplate, defaultNamespace string) (simulate.Workload, error) {
	pod, err := decodePod(template)
	if err != nil {
		return simulate.Workload{}, describeDecodingError(err)
	}
	pod.Namespace = cmp.Or(object.Namespace, defaultNamespace)
	pod.Name = object.Name
	if object.Kind != "Pod" {
		// With the template's name, workload.GetKey of this pod equals workload.GetManifestKey of a running one.
		pod.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: yamledit.FindText(object.Node, "apiVersion"),
			Kind:       object.Kind,
			Name:       path.Join(object.Name, template.Name),
			Controller: new(true),
		}}
	} else if yamledit.FindText(object.Node, "metadata", "uid") != "" {
		// The pod was exported from a cluster, so its node was chosen by a scheduler and is not a constraint.
		pod.Spec.NodeName = ""
	}

	workload := simulate.Workload{Name: object.String(), Pod: pod, Replicas: template.Replicas}
	if template.Name != "" {
		workload.Name += "/" + template.Name
	}
	if template.RunsOnEveryNode {
		workload.Replicas = simulate.EveryNode
	}
	if caveat := template.PlanCaveat; caveat != "" {
		workload.Notes = []string{strings.ToUpper(caveat[:1]) + caveat[1:] + "."}
	}
	return workload, nil
}

// decodePod returns a pod with the labels, annotations and spec of template, and the API server's default requests.
func decodePod(template *kinds.PodTemplate) (*corev1.Pod, error) {
	if len(template.Containers) == 0 {
		return nil, errors.New("the pod template has 0 containers")
	}
	pod := &corev1.Pod{}
	err := errors.Join(
		decodeNode(template.Labels.Find(), &pod.Labels),
		decodeNode(template.Annotations.Find(), &pod.Annotations),
		decodeNode(buildSpecWithoutContainers(template), &pod.Spec),
	)
	for _, source := range template.Containers {
		var container corev1.Container
		err = cmp.Or(err, decodeNode(source.Node, &container), decodeNode(source.Resources.Find(), &container.Resources))
		container.Name = source.Name
		if source.IsInit {
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, container)
		} else {
			pod.Spec.Containers = append(pod.Spec.Containers, container)
		}
	}
	if err != nil {
		return nil, err
	}
	request.SetDefaultRequests(&pod.Spec)
	return pod, nil
}

// buildSpecWithoutContainers returns the template's own fields, and the inherited ones that affect scheduling.
func buildSpecWithoutContainers(template *kinds.PodTemplate) *yaml.Node {
	spec := yamledit.NewMapping()
	for key, value := range yamledit.Entries(template.Spec.Find()) {
		if key.Value != "containers" && key.Value != "initContainers" {
			spec.Content = append(spec.Content, key, value)
		}
	}
	for _, field := range []string{"schedulerName", "nodeSelector", "affinity", "tolerations", "priorityClassName"} {
		if value := template.FindSpecField(field); value != nil {
			yamledit.Set(spec, field, value)
		}
	}
	return spec
}

// decodeNode ignores an absent node, and the fields that target does not have.
func decodeNode[Target any](node *yaml.Node, target *Target) error {
	if node == nil {
		return nil
	}
	encoded, err := yamledit.ToJSON(node)
	if err != nil {
		return fmt.Errorf("line %d: %w", node.Line, err)
	}
	return json.Unmarshal(encoded, target)
}
