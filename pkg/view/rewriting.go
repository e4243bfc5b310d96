package view

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/quota"
	"github.com/berth-sh/berth/pkg/core/rewrite"
)

// rewriting is the admission policy that rewrites vendors' requests, together with the namespaces that it depends on.
type rewriting struct {
	// policy is nil if the cluster does not have the policy, or if the user may not read it.
	policy     *rewrite.Policy
	namespaces []corev1.Namespace
}

func (r *Reader) readRewriting(ctx context.Context) (rewriting, error) {
	client := r.clients.Kubernetes.AdmissionregistrationV1().MutatingAdmissionPolicyBindings()
	bindings, err := r.listWatchable[admissionv1.MutatingAdmissionPolicyBinding](ctx, "mutatingadmissionpolicybindings", "", client)
	// Kubernetes before 1.36 does not serve the API.
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return rewriting{}, err
	}
	index := slices.IndexFunc(bindings, func(binding admissionv1.MutatingAdmissionPolicyBinding) bool {
		return binding.Name == rewrite.PolicyName
	})
	if index < 0 {
		return rewriting{}, nil
	}
	policy, err := rewrite.ParsePolicy(&bindings[index])
	if err != nil {
		return rewriting{}, err
	}
	namespaces, err := r.listWatchable[corev1.Namespace](ctx, "namespaces", "", r.clients.Kubernetes.CoreV1().Namespaces())
	if apierrors.IsForbidden(err) {
		return rewriting{}, nil
	}
	return rewriting{policy: policy, namespaces: namespaces}, err
}

// findRewriter returns nil if the pods of the named namespace are not rewritten.
func (r rewriting) findRewriter(namespaceName string) *rewrite.Rewriter {
	return r.policy.ForNamespaceIn(r.namespaces, namespaceName)
}

// describeFix says how Berth could serve pod, which still has a vendor's request.
func (r rewriting) describeFix(pod *corev1.Pod) string {
	const convertStep = "run kubectl berth convert on its manifest"
	if r.policy == nil {
		return convertStep
	}
	rewriter := r.findRewriter(pod.Namespace)
	if rewriter == nil {
		return fmt.Sprintf("label namespace %s with %s=true and recreate the pod, or %s", pod.Namespace, v1alpha1.LabelRewriteRequests, convertStep)
	}
	if err := rewriter.CheckPod(pod); err != nil {
		return "correct the following and recreate the pod: " + err.Error()
	}
	return "recreate the pod, because only a new pod is rewritten"
}

func (r *Reader) readAdvertisedResources(ctx context.Context) (sets.Set[string], error) {
	nodes, err := r.listWatchable[corev1.Node](ctx, "nodes", "", r.clients.Kubernetes.CoreV1().Nodes())
	return rewrite.ListAdvertisedResources(nodes...), err
}

// describeVendorRequest explains a pending pod that requests a vendor's resources instead of Berth's.
func (e *podExplainer) describeVendorRequest(pod *corev1.Pod) (string, error) {
	var names []string
	for _, name := range rewrite.ListDeviceResources(pod) {
		names = append(names, string(name))
	}
	cause := fmt.Sprintf("it requests %s, which a device plugin serves and Berth does not", display.FormatList(names))
	advertised, err := e.readAdvertisedResources()
	if err != nil && !apierrors.IsForbidden(err) {
		return "", err
	}
	if unserved := rewrite.ListUnservedResources(pod, advertised); err == nil && len(unserved) > 0 {
		cause = fmt.Sprintf("it requests %s, which no node advertises", display.FormatList(unserved))
	}
	cluster, err := e.readRewriting()
	return cause + ". To have Berth schedule it, " + cluster.describeFix(pod), err
}

// checkVendorRequests warns if a pending pod requests a vendor's resource that no node has.
func (c checker) checkVendorRequests(ctx context.Context, unboundPods []corev1.Pod) {
	const checkName = "requests"
	pods := slices.DeleteFunc(slices.Clone(unboundPods), func(pod corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodPending || len(rewrite.ListDeviceResources(&pod)) == 0
	})
	if len(pods) == 0 {
		return
	}
	advertised, nodesErr := c.reader.readAdvertisedResources(ctx)
	cluster, rewritingErr := c.reader.readRewriting(ctx)
	if err := cmp.Or(nodesErr, rewritingErr); err != nil {
		c.addReadError(checkName, err)
		return
	}
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return len(rewrite.ListUnservedResources(&pod, advertised)) == 0 })
	if len(pods) > 0 {
		first := &pods[0]
		finding := fmt.Sprintf("%s waiting for a resource that no node advertises, such as %s/%s for %s",
			display.FormatCount(len(pods), "pod"), first.Namespace, first.Name, rewrite.ListUnservedResources(first, advertised)[0])
		c.report.AddWarning(checkName, finding, cluster.describeFix(first))
	}
}

// checkQuotaKeys warns about each ResourceQuota that seems to limit GPUs, and does not.
func (c checker) checkQuotaKeys(ctx context.Context) {
	const checkName = "quotas"
	client := c.reader.clients.Kubernetes.CoreV1().ResourceQuotas(metav1.NamespaceAll)
	quotas, quotasErr := listAll[corev1.ResourceQuota](ctx, "resourcequotas", client.List)
	cluster, rewritingErr := c.reader.readRewriting(ctx)
	if err := cmp.Or(quotasErr, rewritingErr); err != nil {
		c.addReadError(checkName, err)
		return
	}
	for _, resourceQuota := range quotas {
		isReplaced := cluster.findRewriter(resourceQuota.Namespace) != nil && !quota.LimitsBerthResources(&resourceQuota.Spec)
		for _, key := range slices.Sorted(maps.Keys(resourceQuota.Spec.Hard)) {
			name := strings.TrimPrefix(string(key), "limits.")
			finding := fmt.Sprintf("the key %s of ResourceQuota %s/%s limits nothing", key, resourceQuota.Namespace, resourceQuota.Name)
			if strings.HasPrefix(name, v1alpha1.Prefix) {
				c.report.AddWarning(checkName, finding, "write requests."+name)
			} else if isReplaced && rewrite.IsDeviceResource(corev1.ResourceName(strings.TrimPrefix(name, "requests."))) {
				c.report.AddWarning(checkName, finding+", because pods are rewritten", "add requests.berth.sh/vram or requests.berth.sh/gpu")
			}
		}
	}
}
