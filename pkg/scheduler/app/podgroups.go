package app

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/features"
)

const (
	podGroupGatePrefix = string(features.GenericWorkload) + "="
	// podGroupPollPeriod is how often a scheduler without PodGroups asks whether the API server has begun to serve them.
	podGroupPollPeriod = time.Minute
)

// enablePodGroups enables the GenericWorkload feature gate if the API server serves PodGroups and featureGates does
// not set the gate already. With the gate disabled, the pods of a group can only be rejected.
func enablePodGroups(client discovery.DiscoveryInterface, featureGates flag.Value) error {
	isServed, err := servesPodGroups(client)
	if err != nil || !isServed || setsPodGroupGate(featureGates) {
		return err
	}
	// The command rejects a mix of gates with and without the name of a component.
	const componentPrefix = "kube:"
	if strings.Contains(featureGates.String(), componentPrefix) {
		return featureGates.Set(componentPrefix + podGroupGatePrefix + "true")
	}
	return featureGates.Set(podGroupGatePrefix + "true")
}

// waitForPodGroups blocks until the API server serves PodGroups, and then returns true. A feature gate cannot change
// in a running scheduler, so the caller must exit and be restarted. It returns false if ctx ends first.
func waitForPodGroups(ctx context.Context, client discovery.DiscoveryInterface, pollPeriod time.Duration) bool {
	err := wait.PollUntilContextCancel(ctx, pollPeriod, false, func(context.Context) (bool, error) {
		isServed, err := servesPodGroups(client)
		if err != nil {
			klog.V(2).InfoS("Discovery failed, and will be retried", "err", err)
		}
		return isServed, nil
	})
	return err == nil
}

func setsPodGroupGate(featureGates flag.Value) bool {
	return strings.Contains(featureGates.String(), podGroupGatePrefix)
}

func servesPodGroups(client discovery.DiscoveryInterface) (bool, error) {
	resources, err := client.ServerResourcesForGroupVersion(schedulingv1beta1.SchemeGroupVersion.String())
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("checking whether the API server serves PodGroups: %w", err)
	}
	isPodGroups := func(resource metav1.APIResource) bool { return resource.Name == "podgroups" }
	return slices.ContainsFunc(resources.APIResources, isPodGroups), nil
}
