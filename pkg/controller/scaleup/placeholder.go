package scaleup

import (
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/autoscaler"
	"github.com/berth-sh/berth/pkg/core/placeholderpod"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
)

const (
	// annotationSince is the time from which a placeholder's timeout runs. A replacement keeps it.
	annotationSince = "placeholder." + v1alpha1.Prefix + "since"
	// annotationGeneration is the generation of the pool's spec from which a placeholder was built.
	annotationGeneration = "placeholder." + v1alpha1.Prefix + "pool-generation"
	// annotationRetains marks a placeholder that keeps an empty node from removal. Its value is the node's name.
	annotationRetains = "placeholder." + v1alpha1.Prefix + "retains"

	// placeholderPriorityClass is required by the admission policy berth-node-requests.
	placeholderPriorityClass = "berth-node-request"
)

// newRequestPod returns a pod that fits only a node of pool that has not finished starting, so that the autoscaler adds
// one. The resources are those of the pods that are planned for the node.
func newRequestPod(pool *nodeplan.Pool, resources request.Resources, since time.Time) *corev1.Pod {
	pod := newPlaceholder(pool, since)
	pod.Spec.NodeSelector = maps.Clone(pool.Object.Spec.NodeSelector)
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(resources.MilliCPU, resource.DecimalSI),
		corev1.ResourceMemory: resources.Memory.Quantity(),
	}
	pod.Spec.Affinity = &corev1.Affinity{
		NodeAffinity: newNodeAffinity(pool),
		PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
				TopologyKey:   corev1.LabelHostname,
				LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			}},
		},
	}
	return pod
}

// newRetainingPod returns a pod without requests that is bound to the named node. It keeps the autoscaler from removing
// the node before its first tenant is bound, as when the other nodes of a gang are still starting.
func newRetainingPod(pool *nodeplan.Pool, nodeName string, now time.Time) *corev1.Pod {
	pod := newPlaceholder(pool, now)
	pod.Annotations[annotationRetains] = nodeName
	pod.Spec.NodeName = nodeName
	return pod
}

// newNodeAffinity returns the affinity that excludes the nodes of pool that have finished starting, or nil.
//
// Karpenter ignores a pod whose affinity names the hostname label. Cluster Autoscaler copies all other labels of an
// existing node to its template of a new one, so it cannot use LabelCardsSeen.
func newNodeAffinity(pool *nodeplan.Pool) *corev1.NodeAffinity {
	requirement := corev1.NodeSelectorRequirement{Key: v1alpha1.LabelCardsSeen, Operator: corev1.NodeSelectorOpDoesNotExist}
	if pool.Object.Spec.Autoscaler == v1alpha1.AutoscalerClusterAutoscaler {
		requirement = corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpNotIn}
		for _, member := range pool.Members {
			if member.Phase != nodeplan.NodeStarting {
				requirement.Values = append(requirement.Values, member.Node.Labels[corev1.LabelHostname])
			}
		}
		if len(requirement.Values) == 0 {
			return nil
		}
		slices.Sort(requirement.Values)
	}
	return &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{requirement}}},
		},
	}
}

func listTolerations(pool *v1alpha1.GPUNodePool) []corev1.Toleration {
	var spec corev1.PodSpec
	for _, taint := range pool.Spec.Template.Taints {
		toleration := corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists, Effect: taint.Effect}
		spec.Tolerations = append(spec.Tolerations, toleration)
	}
	v1alpha1.AddDedicatedToleration(&spec)
	return spec.Tolerations
}

// newPlaceholder returns a pod without a namespace that passes the restricted Pod Security level, and never runs.
func newPlaceholder(pool *nodeplan.Pool, since time.Time) *corev1.Pod {
	object := pool.Object
	spec := placeholderpod.NewSpec()
	spec.PriorityClassName = placeholderPriorityClass
	spec.Tolerations = listTolerations(object)
	spec.TerminationGracePeriodSeconds = new(int64(0))
	// If the controller is down, the kubelet fails the pod after this time, and the autoscaler can remove the node.
	spec.ActiveDeadlineSeconds = new(2 * int64(pool.Timeout().Seconds()))
	spec.Containers[0].ImagePullPolicy = corev1.PullNever
	return &corev1.Pod{
		GenerateName: "berth-node-request-",
		Labels:       map[string]string{v1alpha1.LabelNodeRequest: object.Name},
		Annotations: map[string]string{
			annotationSince:                   since.UTC().Format(time.RFC3339Nano),
			annotationGeneration:              strconv.FormatInt(object.Generation, 10),
			autoscaler.AnnotationSafeToEvict:  "false",
			autoscaler.AnnotationDoNotDisrupt: "true",
		},
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: v1alpha1.SchemeGroupVersion.String(),
			Kind:       "GPUNodePool",
			Name:       object.Name,
			UID:        object.UID,
			Controller: new(true),
		}},
		Spec: spec,
	}
}

// getSince returns the time from which the timeout of a placeholder runs.
func getSince(pod *corev1.Pod) time.Time {
	since, err := time.Parse(time.RFC3339Nano, pod.Annotations[annotationSince])
	if err != nil {
		return pod.CreationTimestamp.Time
	}
	return since
}

func isRetainingPod(pod *corev1.Pod) bool {
	return pod.Annotations[annotationRetains] != ""
}
