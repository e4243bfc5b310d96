package kinds

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

const (
	kserveGroup = "serving.kserve.io"
	// kserveContainerName is the name that KServe gives to the container of a model.
	kserveContainerName = "kserve-container"
	// kserveMultiNodeCaveat applies to an InferenceService with a workerSpec.
	kserveMultiNodeCaveat = "KServe rejects a service with a workerSpec unless its annotation " +
		"serving.kserve.io/gpu-resource-types lists the new resource, and then computes the cards of each pod itself"
	kserveImageCaveat = "KServe selects a GPU image only for nvidia.com resources, and would now run the CPU image; " +
		"set image, or a runtime that has the GPU image"
)

func (r *reader) readInferenceService(spec *yaml.Node) {
	for _, name := range []string{"predictor", "transformer", "explainer"} {
		component := yamledit.Find(spec, name)
		// A component that scales to zero needs one pod to serve a request.
		replicas := max(1, r.readCount(component, "minReplicas", 1))
		template := newKServeTemplate(name, component, replicas)
		if name == "predictor" {
			template.Name = ""
		}
		template.ConversionCaveat = r.buildKServeCaveat(component, template.Containers)
		if r.readCount(component, "maxReplicas", 0) > replicas {
			template.PlanCaveat = autoscalerCaveat
		}
		r.addTemplate(template)

		workerSpec := yamledit.Find(component, "workerSpec")
		workers := newKServeTemplate("worker", workerSpec, replicas*r.countKServeWorkers(workerSpec))
		// A worker has the annotations of its component, and none of its own.
		workers.Annotations = template.Annotations
		workers.ConversionCaveat = kserveMultiNodeCaveat
		workers.PlanCaveat = "the number of workers follows from the parallel sizes, which the runtime may also set"
		r.addTemplate(workers)
	}
}

// countKServeWorkers returns the number of pods besides the head that provide one card for each parallel rank.
func (r *reader) countKServeWorkers(workerSpec *yaml.Node) int {
	rankCount := r.readCount(workerSpec, "pipelineParallelSize", 1) * r.readCount(workerSpec, "tensorParallelSize", 1)
	cardsPerPod := 1
	for _, container := range ListContainers(workerSpec) {
		for name, amount := range yamledit.Entries(yamledit.Find(container.Resources.Find(), "limits")) {
			if count, err := strconv.ParseInt(amount.Value, 10, 32); err == nil && path.Base(name.Value) == "gpu" {
				cardsPerPod = max(cardsPerPod, int(count))
			}
		}
	}
	podCount := (rankCount + cardsPerPod - 1) / cardsPerPod
	return max(0, podCount-1)
}

// newKServeTemplate returns the template of a node that has the annotations and the fields of a pod spec inline. The
// node may also have a container under the key model, or under the name of a framework.
func newKServeTemplate(name string, node *yaml.Node, replicas int) PodTemplate {
	var containers []Container
	for key, value := range yamledit.Entries(node) {
		isContainer := key.Value == "model" || yamledit.Find(value, "resources") != nil || yamledit.Find(value, "storageUri") != nil
		if isContainer && key.Value != "workerSpec" && yamledit.IsMapping(value) {
			container := newContainer(value, "")
			container.Name = kserveContainerName
			containers = append(containers, container)
		}
	}
	containers = append(containers, ListContainers(node)...)
	for index := range containers {
		containers[index].Name = cmp.Or(containers[index].Name, kserveContainerName)
	}
	return PodTemplate{
		Name:        name,
		Containers:  containers,
		Spec:        NewLocation(node),
		Annotations: NewLocation(node, "annotations"),
		Labels:      NewLocation(node, "labels"),
		Replicas:    replicas,
	}
}

func (r *reader) buildKServeCaveat(component *yaml.Node, containers []Container) string {
	var caveats []string
	usesDefaultImage := func(container Container) bool {
		return !container.IsInit && yamledit.FindText(container.Node, "image") == "" &&
			yamledit.FindText(container.Node, "runtimeVersion") == ""
	}
	runtimeName := yamledit.FindText(component, "model", "runtime")
	if (runtimeName == "" || hasSeparateGPUImage(runtimeName)) && slices.ContainsFunc(containers, usesDefaultImage) {
		caveats = append(caveats, kserveImageCaveat)
	}
	mode := yamledit.FindText(r.object.Node, "metadata", "annotations", "serving.kserve.io/deploymentMode")
	if yamledit.IsMapping(yamledit.Find(component, "workerSpec")) {
		caveats = append(caveats, kserveMultiNodeCaveat)
	} else if mode != "RawDeployment" && mode != "Standard" {
		caveats = append(caveats, "if KServe runs on Knative: "+knativeCaveat)
	}
	return strings.Join(caveats, "; ")
}

// hasSeparateGPUImage reports whether KServe changes the image of the named runtime according to the container's limits.
func hasSeparateGPUImage(runtimeName string) bool {
	names := []string{"kserve-huggingfaceserver", "kserve-tensorflow-serving", "kserve-torchserve", "kserve-vllmserver"}
	return slices.Contains(names, runtimeName)
}

func (r *reader) readServingRuntime(spec *yaml.Node) {
	template := newKServeTemplate("", spec, 0)
	template.ConversionCaveat = "older KServe releases have no schedulerName in a runtime; there, set it in each InferenceService"
	if hasSeparateGPUImage(r.object.Name) {
		template.ConversionCaveat += "; " + kserveImageCaveat
	}
	r.addTemplate(template)
	workers := newKServeTemplate("worker", yamledit.Find(spec, "workerSpec"), 0)
	workers.ConversionCaveat = kserveMultiNodeCaveat
	r.addTemplate(workers)
	r.clearReplicas()
}

func (r *reader) readLLMInferenceService(spec *yaml.Node) {
	r.readLLMWorkload("", spec)
	r.readLLMWorkload("prefill", yamledit.Find(spec, "prefill"))
}

// readLLMWorkload reads the fields template and worker, each of which is a pod spec. With a worker, each replica is a
// group of a LeaderWorkerSet, whose leader is the template if there is one.
func (r *reader) readLLMWorkload(name string, workload *yaml.Node) {
	scaling := yamledit.Find(workload, "scaling")
	groupCount := r.readCount(workload, "replicas", max(1, r.readCount(scaling, "minReplicas", 1)))
	workersPerGroup := r.computeLLMGroupSize(yamledit.Find(workload, "parallelism"))
	if yamledit.IsMapping(yamledit.Find(workload, "template")) {
		workersPerGroup--
	}
	for _, field := range []string{"template", "worker"} {
		podSpec := yamledit.Find(workload, field)
		template := PodTemplate{
			Name:        name,
			Containers:  ListContainers(podSpec),
			Spec:        NewLocation(podSpec),
			Annotations: NewLocation(workload, "annotations"),
			Labels:      NewLocation(workload, "labels"),
			Replicas:    groupCount,
		}
		if field == "worker" {
			template.Name = path.Join(name, field)
			template.Replicas *= workersPerGroup
		}
		if yamledit.Find(r.object.Node, "spec", "baseRefs") != nil {
			template.PlanCaveat = "its baseRefs are not applied"
		} else if r.readCount(scaling, "maxReplicas", 0) > groupCount {
			template.PlanCaveat = autoscalerCaveat
		}
		r.addTemplate(template)
	}
}

// computeLLMGroupSize returns the number of pods in one replica, which is at least 1.
func (r *reader) computeLLMGroupSize(parallelism *yaml.Node) int {
	rankCount := r.readCount(parallelism, "data", 0)
	ranksPerPod := r.readCount(parallelism, "dataLocal", 0)
	if rankCount > 0 || ranksPerPod > 0 {
		return max(1, rankCount/max(1, ranksPerPod))
	}
	return max(1, r.readCount(parallelism, "pipeline", 1))
}

func (r *reader) readLLMConfig(spec *yaml.Node) {
	r.readLLMInferenceService(spec)
	r.clearReplicas()
}
