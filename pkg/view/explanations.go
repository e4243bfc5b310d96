package view

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
)

// Explanations is the result of ExplainPods.
type Explanations struct {
	// Pods is sorted by namespace and name.
	Pods []*PodExplanation
	// Workloads are the named workloads that have no pod.
	Workloads []WorkloadExplanation
}

// ExplainPod reads a pod and explains its state. For a pending pod, it reports on the closest maxCards cards.
func (r *Reader) ExplainPod(ctx context.Context, namespace, name string, maxCards int) (*PodExplanation, error) {
	pod, err := r.getPod(ctx, namespace, name)
	if err != nil {
		return nil, fmt.Errorf("getting pod %s/%s: %w", namespace, name, err)
	}
	return r.newPodExplainer(ctx, maxCards).explainPod(ctx, pod)
}

// ExplainPods is ExplainPod for each selected pod. It reads the cluster once. It returns an error if a name in the query
// has no pod, unless the cluster records why.
func (r *Reader) ExplainPods(ctx context.Context, query PodQuery, maxCards int) (Explanations, error) {
	pods, unmatchedNames, err := r.selectPods(ctx, query)
	if err != nil {
		return Explanations{}, err
	}
	var explanations Explanations
	for _, name := range unmatchedNames {
		explanation, err := r.explainWorkloadWithoutPods(ctx, query.Namespace, name)
		if err != nil {
			return Explanations{}, err
		}
		explanations.Workloads = append(explanations.Workloads, explanation)
	}
	explainer := r.newPodExplainer(ctx, maxCards)
	for index := range pods {
		explanation, err := explainer.explainPod(ctx, &pods[index])
		if err != nil {
			return Explanations{}, err
		}
		explanations.Pods = append(explanations.Pods, explanation)
	}
	return explanations, nil
}

// podExplainer explains pods against one copy of the cluster.
type podExplainer struct {
	reader   *Reader
	maxCards int
	// readCluster reads the cluster on its first call. Only a pending pod with a valid request needs it.
	readCluster func() (*clusterCopy, error)
	// These two also read only on their first call. Only a pod that requests a vendor's resource needs them.
	readAdvertisedResources func() (sets.Set[string], error)
	readRewriting           func() (rewriting, error)
	// pendingWorkloadsByNamespace has the namespaces of the gated pods that have been explained.
	pendingWorkloadsByNamespace map[string]kueueworkload.PodIndex
	// nodePoolEventsByNamespace has the results of readNodePoolEvents.
	nodePoolEventsByNamespace map[string]map[types.UID]Event
	// reportsByReplicaKey saves evaluating every node again for each replica of a workload.
	reportsByReplicaKey map[string]explain.Report
}

type clusterCopy struct {
	*simulate.Cluster
	objects simulate.Objects
}

func (r *Reader) newPodExplainer(ctx context.Context, maxCards int) *podExplainer {
	readCluster := func() (*clusterCopy, error) {
		objects, err := r.ReadSchedulingObjects(ctx)
		if err != nil {
			return nil, err
		}
		return &clusterCopy{Cluster: simulate.NewCluster(objects), objects: objects}, nil
	}
	return &podExplainer{
		reader:                      r,
		maxCards:                    maxCards,
		readCluster:                 sync.OnceValues(readCluster),
		readAdvertisedResources:     sync.OnceValues(func() (sets.Set[string], error) { return r.readAdvertisedResources(ctx) }),
		readRewriting:               sync.OnceValues(func() (rewriting, error) { return r.readRewriting(ctx) }),
		pendingWorkloadsByNamespace: map[string]kueueworkload.PodIndex{},
		nodePoolEventsByNamespace:   map[string]map[types.UID]Event{},
		reportsByReplicaKey:         map[string]explain.Report{},
	}
}

// evaluatePod returns the report on the cards for a pending pod.
func (e *podExplainer) evaluatePod(cluster *clusterCopy, pod *corev1.Pod, podRequest *request.Request) explain.Report {
	key, isReplica := computeReplicaKey(pod)
	if !isReplica || cluster.FindReservation(pod) != nil {
		return cluster.ExplainPodWithGroups(pod, podRequest, e.maxCards)
	}
	report, isCached := e.reportsByReplicaKey[key]
	if !isCached {
		report = cluster.ExplainPodWithGroups(pod, podRequest, e.maxCards)
		e.reportsByReplicaKey[key] = report
	}
	return report
}

// computeReplicaKey returns a key that is equal for the pods of one controller that fit the same cards. It omits what
// differs between replicas and does not affect the fit, such as names and volumes.
func computeReplicaKey(pod *corev1.Pod) (key string, isReplica bool) {
	controller := workload.GetController(pod)
	if controller == nil {
		return "", false
	}
	spec := pod.Spec.DeepCopy()
	spec.Hostname = ""
	spec.Volumes = nil
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for index := range containers {
			containers[index].VolumeMounts = nil
		}
	}
	encoded, err := json.Marshal([]any{pod.Namespace, controller, pod.Annotations, spec})
	return string(encoded), err == nil
}
