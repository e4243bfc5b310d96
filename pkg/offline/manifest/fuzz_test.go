package manifest_test

import (
	"testing"

	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/offline/manifest"
	"github.com/berth-sh/berth/pkg/offline/manifesttree"
	"github.com/berth-sh/berth/pkg/offline/simulate"
)

// FuzzNewSet checks that each workload of an accepted manifest has a namespace, a container and a valid replica count.
func FuzzNewSet(f *testing.F) {
	f.Add(formatObject("apps/v1", "Deployment", "name: a", "replicas: 2, "+template))
	f.Add(formatObject("batch/v1", "CronJob", "name: a", "jobTemplate: {spec: {parallelism: 8, completions: 3, "+template+"}}"))
	f.Add(formatObject("jobset.x-k8s.io/v1alpha2", "JobSet", "name: a",
		"replicatedJobs: [{name: b, replicas: 2, template: {spec: {parallelism: 3, "+template+"}}}]"))
	f.Add(formatObject("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "name: a",
		"replicas: 2, leaderWorkerTemplate: {size: 3, workerTemplate: {spec: {"+containers+"}}}"))
	f.Add(formatObject("ray.io/v1", "RayCluster", "name: a", "workerGroupSpecs: [{groupName: b, replicas: 2, numOfHosts: 2, "+template+"}]"))
	f.Add(formatObject("serving.kserve.io/v1beta1", "InferenceService", "name: a", "predictor: {minReplicas: 0, "+containers+"}"))
	f.Add(formatObject("berth.sh/v1alpha1", "GPUPolicy", "name: a", "reserved: 1Gi, maxTenants: 3"))
	scheme := kube.NewScheme()

	f.Fuzz(func(t *testing.T, content string) {
		tree, err := manifesttree.Load([]manifesttree.Input{{Path: "f.yaml", Content: []byte(content), IsExplicit: true}})
		if err != nil {
			return
		}
		set, err := manifest.NewSet(tree, scheme, "team")
		if err != nil {
			return
		}
		for _, workload := range set.Workloads {
			pod := workload.Pod
			hasValidReplicas := workload.Replicas >= 0 || workload.Replicas == simulate.EveryNode
			if pod.Namespace == "" || len(pod.Spec.Containers)+len(pod.Spec.InitContainers) == 0 || !hasValidReplicas {
				t.Fatalf("Workload %s has %d replicas of the pod %+v", workload.Name, workload.Replicas, pod)
			}
		}
	})
}
