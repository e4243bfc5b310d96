package clustercache

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/rewrite"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// +kubebuilder:rbac:groups="",resources=namespaces;resourcequotas,verbs=list;watch
// +kubebuilder:rbac:groups=scheduling.k8s.io,resources=podgroups;priorityclasses,verbs=list;watch
// +kubebuilder:rbac:groups=kueue.x-k8s.io,resources=workloads;resourceflavors;admissionchecks,verbs=list;watch
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingadmissionpolicybindings,resourceNames=berth-rewrite-requests,verbs=get

// ReadObjects returns every object that the placement of a pod depends on. It omits finished pods, and the placeholder
// pods that request nodes, which yield to any tenant.
func (c *Cache) ReadObjects(ctx context.Context) (simulate.Objects, error) {
	var (
		policies        v1alpha1.GPUPolicyList
		cards           v1alpha1.GPUCardList
		workingSets     v1alpha1.WorkingSetList
		repacks         v1alpha1.GPURepackList
		nodes           corev1.NodeList
		pods            corev1.PodList
		namespaces      corev1.NamespaceList
		quotas          corev1.ResourceQuotaList
		priorityClasses schedulingv1.PriorityClassList
	)
	err := c.listAll(ctx, &policies, &cards, &workingSets, &repacks, &nodes, &pods, &namespaces, &quotas, &priorityClasses)
	if err != nil {
		return simulate.Objects{}, err
	}
	objects := simulate.Objects{
		Policies:        policies.Items,
		Cards:           cards.Items,
		Nodes:           nodes.Items,
		WorkingSets:     workingSets.Items,
		Namespaces:      namespaces.Items,
		PriorityClasses: priorityClasses.Items,
		Repacks:         repacks.Items,
		ResourceQuotas:  quotas.Items,
		Pods: slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
			return state.IsFinished(&pod) || IsNodeRequest(&pod)
		}),
	}
	if err := c.readPodGroups(ctx, &objects); err != nil {
		return simulate.Objects{}, err
	}
	if err := c.readWorkloads(ctx, &objects); err != nil {
		return simulate.Objects{}, err
	}
	return objects, nil
}

// HasKueue reports whether the cluster serves Kueue's Workloads.
func (c *Cache) HasKueue() (bool, error) {
	kind := kueue.SchemeGroupVersion.WithKind("Workload")
	_, err := c.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if meta.IsNoMatchError(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("looking for Kueue's API: %w", err)
	}
	return true, nil
}

// listAll fills lists in parallel, because the first read of a kind waits for the API server.
func (c *Cache) listAll(ctx context.Context, lists ...client.ObjectList) error {
	var group errgroup.Group
	for _, list := range lists {
		group.Go(func() error { return c.List(ctx, list) })
	}
	return group.Wait()
}

// readPodGroups sets objects.PodGroups if an unbound pod belongs to one. Most clusters do not serve that API.
func (c *Cache) readPodGroups(ctx context.Context, objects *simulate.Objects) error {
	isUnboundMember := func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" && pod.Spec.SchedulingGroup != nil }
	if !slices.ContainsFunc(objects.Pods, isUnboundMember) {
		return nil
	}
	var groups schedulingv1beta1.PodGroupList
	if err := c.List(ctx, &groups); err != nil && !meta.IsNoMatchError(err) {
		return err
	}
	objects.PodGroups = groups.Items
	return nil
}

// readWorkloads sets the fields of objects that describe the Kueue Workloads that have quota.
func (c *Cache) readWorkloads(ctx context.Context, objects *simulate.Objects) error {
	if hasKueue, err := c.HasKueue(); !hasKueue {
		return err
	}
	var (
		workloads kueue.WorkloadList
		flavors   kueue.ResourceFlavorList
		checks    kueue.AdmissionCheckList
	)
	if err := c.listAll(ctx, &workloads, &flavors, &checks); err != nil {
		return err
	}
	objects.Workloads = workloads.Items
	if !slices.ContainsFunc(workloads.Items, func(workload kueue.Workload) bool { return kueueworkload.HasQuota(&workload) }) {
		return nil
	}
	rewritePolicy, err := c.getRewritePolicy(ctx)
	if err != nil {
		return err
	}
	return objects.ResolveWorkloads(simulate.KueueInputs{
		Flavors: flavors.Items,
		Checks:  checks.Items,
		FindRewriter: func(namespace string) *rewrite.Rewriter {
			return rewritePolicy.ForNamespaceIn(objects.Namespaces, namespace)
		},
		ListPods: func(namespace string) ([]corev1.Pod, error) {
			var pods corev1.PodList
			err := c.List(ctx, &pods, client.InNamespace(namespace))
			return pods.Items, err
		},
	})
}

// getRewritePolicy returns nil if the policy is not installed, as it cannot be before Kubernetes 1.36.
func (c *Cache) getRewritePolicy(ctx context.Context) (*rewrite.Policy, error) {
	var binding admissionv1.MutatingAdmissionPolicyBinding
	err := c.apiReader.Get(ctx, client.ObjectKey{Name: rewrite.PolicyName}, &binding)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("getting MutatingAdmissionPolicyBinding %s: %w", rewrite.PolicyName, err)
	}
	return rewrite.ParsePolicy(&binding)
}

// IsNodeRequest reports whether pod is a placeholder that requests or keeps a node of a GPUNodePool. Such a pod has no
// grant, so the label cannot hide a tenant.
func IsNodeRequest(pod *corev1.Pod) bool {
	return pod.Labels[v1alpha1.LabelNodeRequest] != "" && pod.Annotations[v1alpha1.AnnotationGrant] == ""
}
