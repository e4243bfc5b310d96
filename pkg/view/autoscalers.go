package view

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/view/autoscalerchecks"
)

// clusterAutoscalerStatusName is the default name of the ConfigMap to which Cluster Autoscaler writes its status.
const clusterAutoscalerStatusName = "cluster-autoscaler-status"

func (c checker) checkAutoscalers(ctx context.Context, objects simulate.Objects, now time.Time) {
	inputs, err := c.reader.readAutoscalerInputs(ctx)
	if err != nil {
		c.addReadError("autoscaler", err)
		return
	}
	inputs.Objects = objects
	inputs.Now = now
	autoscalerchecks.CheckAutoscalers(c.report, inputs)
}

// readAutoscalerInputs returns the inputs that describe the autoscalers themselves.
func (r *Reader) readAutoscalerInputs(ctx context.Context) (autoscalerchecks.Inputs, error) {
	pools, err := listAll[v1alpha1.GPUNodePool](ctx, "gpunodepools", r.clients.Berth.BerthV1alpha1().GPUNodePools().List)
	if err != nil {
		return autoscalerchecks.Inputs{}, err
	}
	configMaps := r.clients.Kubernetes.CoreV1().ConfigMaps(metav1.NamespaceAll)
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, clusterAutoscalerStatusName)
	statuses, err := listMatching[corev1.ConfigMap](ctx, "configmaps", configMaps.List, byName)
	if err != nil {
		return autoscalerchecks.Inputs{}, err
	}
	expiringNodeNames, err := r.listExpiringNodes(ctx)
	if err != nil {
		return autoscalerchecks.Inputs{}, err
	}
	return autoscalerchecks.Inputs{Pools: pools, HasClusterAutoscalerStatus: len(statuses) > 0, ExpiringNodeNames: expiringNodeNames}, nil
}

// listExpiringNodes returns the names of the nodes that Karpenter drains at a fixed age. A cluster without Karpenter has
// none.
func (r *Reader) listExpiringNodes(ctx context.Context) (sets.Set[string], error) {
	nodeNames := sets.New[string]()
	groupVersion := schema.GroupVersion{Group: "karpenter.sh", Version: "v1"}
	kinds, err := r.listServedKinds(ctx, groupVersion)
	if err != nil || !kinds.Has("NodeClaim") {
		return nodeNames, err
	}
	client := r.clients.Dynamic.Resource(groupVersion.WithResource("nodeclaims"))
	claims, err := listAll[unstructured.Unstructured](ctx, "nodeclaims", client.List)
	if err != nil {
		return nil, err
	}
	for _, claim := range claims {
		// The CRD's schema makes both fields strings.
		expireAfter, _, _ := unstructured.NestedString(claim.Object, "spec", "expireAfter")
		nodeName, _, _ := unstructured.NestedString(claim.Object, "status", "nodeName")
		if expireAfter != "Never" {
			nodeNames.Insert(nodeName)
		}
	}
	return nodeNames, nil
}
