package admissioncheck

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/pkg/core/podadmission"
	"github.com/berth-sh/berth/pkg/core/rewrite"
	"github.com/berth-sh/berth/pkg/scheduler/controllers/controllerutil"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
)

// The role system:kube-scheduler covers namespaces, pods and volumes.
// +kubebuilder:rbac:groups="",resources=resourcequotas;limitranges,verbs=list
// +kubebuilder:rbac:groups=node.k8s.io,resources=runtimeclasses,verbs=get
// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingadmissionpolicybindings,resourceNames=berth-rewrite-requests,verbs=get

// loadPodSets returns the pod sets of workload, and all pods of its namespace.
func (c *controller) loadPodSets(
	ctx context.Context, workload *kueue.Workload,
) ([]kueueworkload.PodSet, []corev1.Pod, error) {
	// The scheduler's cache omits finished pods, which count as bound.
	pods, err := c.Client.CoreV1().Pods(workload.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, nil, fmt.Errorf("listing pods: %w", err)
	}
	inputs, err := c.loadAdmissionInputs(ctx, workload, pods.Items)
	if err != nil {
		return nil, nil, err
	}
	podSets, err := kueueworkload.BuildPodSets(workload, c.getFlavor, inputs, pods.Items)
	return podSets, pods.Items, err
}

func (c *controller) getFlavor(name string) *kueue.ResourceFlavor {
	return controllerutil.GetCachedObject[*kueue.ResourceFlavor](c.flavors, name)
}

// loadAdmissionInputs reads the objects from which the API server's admission plugins complete a Workload's pods. A
// dry-run creation would cover webhooks too, but needs the permission to create pods in every namespace.
func (c *controller) loadAdmissionInputs(
	ctx context.Context, workload *kueue.Workload, namespacePods []corev1.Pod,
) (podadmission.Inputs, error) {
	namespace, err := c.Client.CoreV1().Namespaces().Get(ctx, workload.Namespace, metav1.GetOptions{})
	if err != nil {
		return podadmission.Inputs{}, fmt.Errorf("getting the namespace: %w", err)
	}
	limitRanges, err := c.Client.CoreV1().LimitRanges(workload.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return podadmission.Inputs{}, fmt.Errorf("listing LimitRanges: %w", err)
	}
	rewritePolicy, err := c.getRewritePolicy(ctx)
	if err != nil {
		return podadmission.Inputs{}, err
	}
	inputs := podadmission.Inputs{
		Rewriter:              rewritePolicy.ForNamespace(namespace),
		LimitRanges:           limitRanges.Items,
		NamespaceNodeSelector: podadmission.GetNamespaceNodeSelector(namespace, namespacePods),
		RuntimeClasses:        map[string]*nodev1.RuntimeClass{},
		BoundVolumes:          map[string]*corev1.PersistentVolume{},
	}
	for index := range workload.Spec.PodSets {
		podSpec := &workload.Spec.PodSets[index].Template.Spec
		if className := ptr.Deref(podSpec.RuntimeClassName, ""); className != "" {
			runtimeClass, err := c.getRuntimeClass(ctx, className)
			if err != nil {
				return podadmission.Inputs{}, err
			}
			inputs.RuntimeClasses[className] = runtimeClass
		}
		for _, claimName := range podadmission.ListClaimNames(podSpec) {
			volume, err := c.findBoundVolume(ctx, workload.Namespace, claimName)
			if err != nil {
				return podadmission.Inputs{}, err
			}
			if volume != nil {
				inputs.BoundVolumes[claimName] = volume
			}
		}
	}
	return inputs, nil
}

// getRewritePolicy returns nil if the policy is not installed, as it cannot be before Kubernetes 1.36.
func (c *controller) getRewritePolicy(ctx context.Context) (*rewrite.Policy, error) {
	bindings := c.Client.AdmissionregistrationV1().MutatingAdmissionPolicyBindings()
	binding, err := bindings.Get(ctx, rewrite.PolicyName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("getting MutatingAdmissionPolicyBinding %s: %w", rewrite.PolicyName, err)
	}
	return rewrite.ParsePolicy(binding)
}

// getRuntimeClass returns a *podadmission.RejectionError if the class does not exist.
func (c *controller) getRuntimeClass(ctx context.Context, name string) (*nodev1.RuntimeClass, error) {
	runtimeClass, err := c.Client.NodeV1().RuntimeClasses().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, &podadmission.RejectionError{Reason: fmt.Sprintf("RuntimeClass %s does not exist", name)}
	}
	if err != nil {
		return nil, fmt.Errorf("getting RuntimeClass %q: %w", name, err)
	}
	return runtimeClass, nil
}

// findBoundVolume returns the volume of a claim, or nil unless the claim exists and is bound to an existing volume.
func (c *controller) findBoundVolume(ctx context.Context, namespace, claimName string) (*corev1.PersistentVolume, error) {
	claim, err := c.Client.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, claimName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("getting PersistentVolumeClaim %q: %w", claimName, err)
	}
	if claim.Spec.VolumeName == "" {
		return nil, nil
	}
	volume, err := c.Client.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("getting PersistentVolume %q: %w", claim.Spec.VolumeName, err)
	}
	return volume, nil
}
