package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// The recommended labels of Kubernetes, as the chart sets them.
const (
	labelAppVersion   = "app.kubernetes.io/version"
	labelAppComponent = "app.kubernetes.io/component"
	componentSelector = "app.kubernetes.io/name=berth"
)

// ClusterVersions says what is installed in a cluster. A field is absent if it could not be read.
type ClusterVersions struct {
	// ServerVersion is the version of Berth's installed manifests.
	ServerVersion string `json:"serverVersion,omitempty"`
	// Components has an entry for each image that the pods of a component run. An upgrade in progress has several.
	Components []ComponentImage `json:"components,omitempty"`
	// KubernetesVersion is the version of the API server.
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`
}

// ComponentImage counts the pods of one of Berth's components that run one image.
type ComponentImage struct {
	// Name is scheduler, controller or agent.
	Name string `json:"name"`
	// Image is the reference in the pods' spec.
	Image string `json:"image"`
	// PodCount is the number of pods.
	PodCount int `json:"pods"`
}

// ReadVersions returns the versions in the cluster. With an error, the result still has the fields that were read.
func (r *Reader) ReadVersions(ctx context.Context) (ClusterVersions, error) {
	var versions ClusterVersions
	serverInfo, err := r.clients.Kubernetes.Discovery().ServerVersionWithContext(ctx)
	if err != nil {
		return versions, fmt.Errorf("getting the API server's version: %w", err)
	}
	versions.KubernetesVersion = serverInfo.GitVersion
	versions.ServerVersion, err = r.readInstalledVersion(ctx)
	if err != nil {
		return versions, fmt.Errorf("reading the version of Berth: %w", err)
	}
	versions.Components, err = r.listComponentImages(ctx)
	return versions, err
}

// readInstalledVersion returns the version label of Berth's PriorityClass, which every installation has.
func (r *Reader) readInstalledVersion(ctx context.Context) (string, error) {
	client := r.clients.Kubernetes.SchedulingV1().PriorityClasses()
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, reservationPriorityClass)
	classes, err := listMatching[schedulingv1.PriorityClass](ctx, "priorityclasses", client.List, byName)
	if err != nil {
		return "", err
	}
	if len(classes) == 0 {
		return "", errors.New("it is not installed, because PriorityClass " + reservationPriorityClass + " does not exist")
	}
	return classes[0].Labels[labelAppVersion], nil
}

func (r *Reader) listComponentImages(ctx context.Context) ([]ComponentImage, error) {
	pods, err := r.clients.Kubernetes.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: componentSelector})
	if err != nil {
		return nil, fmt.Errorf("listing the pods of Berth's components: %w", err)
	}
	podCounts := map[ComponentImage]int{}
	for index := range pods.Items {
		pod := &pods.Items[index]
		name := pod.Labels[labelAppComponent]
		// The chart names the main container after the component. Sidecars have other names.
		containerIndex := slices.IndexFunc(pod.Spec.Containers, func(container corev1.Container) bool { return container.Name == name })
		if containerIndex >= 0 {
			podCounts[ComponentImage{Name: name, Image: pod.Spec.Containers[containerIndex].Image}]++
		}
	}
	var components []ComponentImage
	for component, podCount := range podCounts {
		component.PodCount = podCount
		components = append(components, component)
	}
	slices.SortFunc(components, func(a, b ComponentImage) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Image, b.Image))
	})
	return components, nil
}
