package kinds

import (
	"cmp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

const autoscalerCaveat = "the pods that its autoscaler may add are not counted"

func (r *reader) readPod(pod *yaml.Node) {
	r.addTemplate(newTemplate("", pod, 1))
}

func (r *reader) readReplicated(spec *yaml.Node) {
	r.addTemplate(newTemplate("", yamledit.Find(spec, "template"), r.readCount(spec, "replicas", 1)))
}

func (r *reader) readDaemonSet(spec *yaml.Node) {
	template := newTemplate("", yamledit.Find(spec, "template"), 0)
	template.RunsOnEveryNode = true
	r.addTemplate(template)
}

func (r *reader) readJob(spec *yaml.Node) {
	r.addTemplate(r.newJobTemplate("", spec))
}

// newJobTemplate returns the pods that a Job runs at the same time.
func (r *reader) newJobTemplate(name string, spec *yaml.Node) PodTemplate {
	parallelism := r.readCount(spec, "parallelism", 1)
	completions := r.readCount(spec, "completions", parallelism)
	return newTemplate(name, yamledit.Find(spec, "template"), min(parallelism, completions))
}

func (r *reader) readJobSet(spec *yaml.Node) {
	for _, job := range yamledit.Items(yamledit.Find(spec, "replicatedJobs")) {
		template := r.newJobTemplate(yamledit.FindText(job, "name"), yamledit.Find(job, "template", "spec"))
		template.Replicas *= r.readCount(job, "replicas", 1)
		r.addTemplate(template)
	}
}

// readLeaderWorkerSet counts the leader as a worker if it has no template of its own.
func (r *reader) readLeaderWorkerSet(spec *yaml.Node) {
	groupCount := r.readCount(spec, "replicas", 1)
	group := yamledit.Find(spec, "leaderWorkerTemplate")
	workersPerGroup := r.readCount(group, "size", 1)
	if leader := yamledit.Find(group, "leaderTemplate"); yamledit.IsMapping(leader) {
		r.addTemplate(newTemplate("leader", leader, groupCount))
		workersPerGroup = max(0, workersPerGroup-1)
	}
	r.addTemplate(newTemplate("worker", yamledit.Find(group, "workerTemplate"), groupCount*workersPerGroup))
}

func (r *reader) readVolcanoJob(spec *yaml.Node) {
	// Volcano's admission webhook fills in its own scheduler.
	inherited := yamledit.NewMapping()
	yamledit.Set(inherited, "schedulerName", cmp.Or(yamledit.Find(spec, "schedulerName"), yamledit.NewString("volcano")))
	if priorityClass := yamledit.Find(spec, "priorityClassName"); priorityClass != nil {
		yamledit.Set(inherited, "priorityClassName", priorityClass)
	}
	for _, task := range yamledit.Items(yamledit.Find(spec, "tasks")) {
		template := newTemplate(yamledit.FindText(task, "name"), yamledit.Find(task, "template"), r.readCount(task, "replicas", 1))
		template.InheritedSpec = inherited
		template.ConversionCaveat = "minAvailable and the tasks without a GPU stay with Volcano, " +
			"which does not count Berth's pods toward the gang; use a JobSet with Kueue instead"
		r.addTemplate(template)
	}
}

const knativeCaveat = "Knative rejects these pod fields unless its ConfigMap config-features enables " +
	"kubernetes.podspec-schedulername and kubernetes.podspec-tolerations"

func (r *reader) readKnativeService(spec *yaml.Node) {
	template := newTemplate("", yamledit.Find(spec, "template"), 0)
	annotations := template.Annotations.Find()
	minScale := max(
		r.readCount(annotations, "autoscaling.knative.dev/min-scale", 0),
		r.readCount(annotations, "autoscaling.knative.dev/minScale", 0),
	)
	// A service that scales to zero needs one pod to serve a request.
	template.Replicas = max(1, minScale)
	for index := range template.Containers {
		template.Containers[index].Name = cmp.Or(template.Containers[index].Name, "user-container")
	}
	template.ConversionCaveat = knativeCaveat
	template.PlanCaveat = autoscalerCaveat
	r.addTemplate(template)
}

func (r *reader) readRayCluster(spec *yaml.Node) {
	head := yamledit.Find(spec, "headGroupSpec")
	r.addTemplate(newRayTemplate("head", head, 1))
	for _, group := range yamledit.Items(yamledit.Find(spec, "workerGroupSpecs")) {
		// KubeRay keeps the number of replicas between these bounds.
		replicas := max(r.readCount(group, "replicas", 0), r.readCount(group, "minReplicas", 0))
		maxReplicas := r.readCount(group, "maxReplicas", replicas)
		template := newRayTemplate(yamledit.FindText(group, "groupName"), group, min(replicas, maxReplicas))
		template.Replicas *= r.readCount(group, "numOfHosts", 1)
		if yamledit.FindText(group, "suspend") == "true" {
			template.Replicas = 0
		}
		if maxReplicas > replicas && yamledit.FindText(spec, "enableInTreeAutoscaling") == "true" {
			template.PlanCaveat = "the workers that Ray's autoscaler may add are not counted"
		}
		r.addTemplate(template)
	}
}

func newRayTemplate(name string, group *yaml.Node, replicas int) PodTemplate {
	template := newTemplate(name, yamledit.Find(group, "template"), replicas)
	template.RayStartParams = NewLocation(group, "rayStartParams")
	template.RayResources = yamledit.Find(group, "resources")
	return template
}

// readKubeflowJob reads a job of the training operator, whose roles are in a field such as pytorchReplicaSpecs.
func (r *reader) readKubeflowJob(spec *yaml.Node) {
	for field, roles := range yamledit.Entries(spec) {
		if !strings.HasSuffix(field.Value, "ReplicaSpecs") {
			continue
		}
		for role, roleSpec := range yamledit.Entries(roles) {
			replicas := r.readCount(roleSpec, "replicas", 1)
			r.addTemplate(newTemplate(strings.ToLower(role.Value), yamledit.Find(roleSpec, "template"), replicas))
		}
	}
}

// readTrainJob reads the trainer's resources. The rest of the pod is in a TrainingRuntime.
func (r *reader) readTrainJob(spec *yaml.Node) {
	trainer := yamledit.Find(spec, "trainer")
	if !yamledit.IsMapping(trainer) {
		return
	}
	r.addTemplate(PodTemplate{
		Containers: []Container{{Name: "node", Node: trainer, Resources: NewLocation(trainer, "resourcesPerNode")}},
		Replicas:   r.readCount(trainer, "numNodes", 1),
		PlanCaveat: "its TrainingRuntime is not applied",
		ConversionCaveat: "a TrainJob has no pod spec; in its TrainingRuntime, set schedulerName: berth, " +
			"the annotation berth.sh/card-selector and the toleration of the GPU nodes",
	})
}

func (r *reader) readTrainingRuntime(jobSetSpec *yaml.Node) {
	r.readJobSet(jobSetSpec)
	r.clearReplicas()
}

// clearReplicas records that the object runs no pods itself, because it is a template for other objects.
func (r *reader) clearReplicas() {
	r.object.IsSharedTemplate = true
	for index := range r.object.Templates {
		r.object.Templates[index].Replicas = 0
	}
}
