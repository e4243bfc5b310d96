package benchmark

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/sandbox"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const (
	// admissionBatchSize is the number of requests that one API server gets before the other gets the same.
	admissionBatchSize = 100
	// admissionBatchesPerRun is multiplied by the flag -runs.
	admissionBatchesPerRun = 4
	rewritingNamespace     = "rewriting"
)

// BenchmarkAdmission sends the same requests to two API servers, of which one has Berth's admission policies. It reports
// the CPU time of each server for one request, and the time for which the first one evaluates the policies.
func BenchmarkAdmission(b *testing.B) {
	withPolicies := startAdmissionServer(b)
	withoutPolicies := startAdmissionServer(b)
	withoutPolicies.deletePolicies()
	for _, admissionCase := range listAdmissionCases(withPolicies.HasMutatingAdmissionPolicies()) {
		b.Run(admissionCase.name, func(b *testing.B) {
			var cpuSecondsWith, cpuSecondsWithout float64
			batchCount := admissionBatchesPerRun * *roundCount
			oldPolicySeconds := withPolicies.readPolicySeconds()
			for batchIndex := range batchCount {
				cpuSecondsWith += withPolicies.measureBatch(admissionCase, batchIndex)
				cpuSecondsWithout += withoutPolicies.measureBatch(admissionCase, batchIndex)
			}
			scale := 1000 / float64(batchCount*admissionBatchSize)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(cpuSecondsWith*scale, "cpu-ms")
			b.ReportMetric(cpuSecondsWithout*scale, "cpu-ms-without")
			b.ReportMetric((withPolicies.readPolicySeconds()-oldPolicySeconds)*scale, "policy-ms")
		})
	}
}

// admissionCase is one kind of request about one kind of pod.
type admissionCase struct {
	name string
	// podNamePrefix is equal for the cases that write the same pods. The first of them creates the pods.
	podNamePrefix string
	send          func(server *admissionServer, podName string) error
}

func listAdmissionCases(canRewrite bool) []admissionCase {
	var cases []admissionCase
	for _, kind := range []string{"other", "berth"} {
		create := newCreateSender("cpu=500m memory=1Gi", UseDefaultScheduler)
		bind := (*admissionServer).bindPod
		if kind == "berth" {
			create = newCreateSender("cpu=500m memory=1Gi vram=8Gi")
			bind = (*admissionServer).bindPodWithGrant
		}
		cases = append(cases,
			admissionCase{name: kind + "/create", podNamePrefix: kind, send: create},
			admissionCase{name: kind + "/bind", podNamePrefix: kind, send: bind},
			admissionCase{name: kind + "/status", podNamePrefix: kind, send: (*admissionServer).patchPodStatus},
			admissionCase{name: kind + "/annotate", podNamePrefix: kind, send: (*admissionServer).annotatePod},
		)
	}
	if !canRewrite {
		return cases
	}
	for _, containerCount := range []int{1, 10} {
		options := []PodOption{UseDefaultScheduler, WithNamespace(rewritingNamespace)}
		for index := 1; index < containerCount; index++ {
			options = append(options, WithContainer(fmt.Sprint("container-", index), "nvidia.com/gpu=1"))
		}
		cases = append(cases, admissionCase{
			name:          fmt.Sprintf("rewrite/%d-containers", containerCount),
			podNamePrefix: fmt.Sprint("rewritten-", containerCount),
			send:          newCreateSender("nvidia.com/gpu=1", options...),
		})
	}
	return cases
}

// newCreateSender returns a function that creates a pod with the labels and annotations of a typical replica.
func newCreateSender(limits string, options ...PodOption) func(*admissionServer, string) error {
	return func(server *admissionServer, podName string) error {
		pod := NewPod(podName, limits, options...)
		pod.Labels = map[string]string{"app": "service", "pod-template-hash": "5d59d67564", "team": "search"}
		pod.Annotations = map[string]string{"prometheus.io/scrape": "true", "prometheus.io/port": "9090"}
		return server.Client.Create(server.Context(), pod)
	}
}

// admissionServer is an API server without nodes or controllers.
type admissionServer struct {
	*harness.Cluster
	clientset       *kubernetes.Clientset
	schedulerClient client.Client
}

func startAdmissionServer(b *testing.B) *admissionServer {
	c := harness.StartCluster(b, "nodes: [{name: unused}]", func(options *sandbox.Options) {
		options.APIServerOnly = true
	})
	c.CreateObject(&corev1.Namespace{Name: rewritingNamespace, Labels: map[string]string{v1alpha1.LabelRewriteRequests: "true"}})
	schedulerConfig, err := c.NewServiceAccountConfig(c.Context(), sandbox.Scheduler)
	c.RequireNoError(err)
	clientset, err := kubernetes.NewForConfig(c.AdminConfig)
	c.RequireNoError(err)
	return &admissionServer{Cluster: c, clientset: clientset, schedulerClient: c.NewClient(schedulerConfig)}
}

// deletePolicies deletes all admission policies, and waits until the API server no longer applies them.
func (s *admissionServer) deletePolicies() {
	s.RequireNoError(s.Client.DeleteAllOf(s.Context(), &admissionv1.ValidatingAdmissionPolicy{}))
	if s.HasMutatingAdmissionPolicies() {
		s.RequireNoError(s.Client.DeleteAllOf(s.Context(), &admissionv1.MutatingAdmissionPolicy{}))
	}
	s.WaitUntil(func() error {
		pod := NewPod("probe", "vram=1Gi", UseDefaultScheduler, WithNodeName("node"))
		if err := s.Client.Create(s.Context(), pod, client.DryRunAll); err != nil {
			return err
		}
		return CheckValue("schedulerName", pod.Spec.SchedulerName, corev1.DefaultSchedulerName)
	})
}

// measureBatch sends one batch of requests, one at a time, and returns the CPU time that the API server has used.
func (s *admissionServer) measureBatch(admissionCase admissionCase, batchIndex int) (cpuSeconds float64) {
	apiServer := s.ComponentProcess(sandbox.APIServer)
	oldCPUSeconds := readCPUSeconds(s.Cluster, apiServer)
	for index := range admissionBatchSize {
		s.RequireNoError(admissionCase.send(s, fmt.Sprintf("%s-%d-%d", admissionCase.podNamePrefix, batchIndex, index)))
	}
	return readCPUSeconds(s.Cluster, apiServer) - oldCPUSeconds
}

// readPolicySeconds returns the time that the API server has spent in its two admission plugins for policies.
func (s *admissionServer) readPolicySeconds() float64 {
	metrics, err := s.clientset.RESTClient().Get().AbsPath("/metrics").DoRaw(s.Context())
	s.RequireNoError(err)
	var total float64
	for line := range strings.Lines(string(metrics)) {
		isPluginTime := strings.HasPrefix(line, "apiserver_admission_controller_admission_duration_seconds_sum{")
		if isPluginTime && strings.Contains(line, `ingAdmissionPolicy"`) {
			seconds, err := strconv.ParseFloat(strings.Fields(line)[1], 64)
			s.RequireNoError(err)
			total += seconds
		}
	}
	return total
}

func (s *admissionServer) bindPod(podName string) error {
	return s.createBinding(podName, nil)
}

func (s *admissionServer) bindPodWithGrant(podName string) error {
	record := grant.Record{PodUID: types.UID(podName), Grants: []grant.Grant{{Container: "main", Card: "card", VRAM: 8 * size.Gi}}}
	encodedRecord, err := record.Encode()
	s.RequireNoError(err)
	return s.createBinding(podName, map[string]string{v1alpha1.AnnotationGrant: encodedRecord})
}

func (s *admissionServer) createBinding(podName string, annotations map[string]string) error {
	binding := &corev1.Binding{Name: podName, Annotations: annotations, Target: corev1.ObjectReference{Name: "node"}}
	return s.schedulerClient.SubResource("binding").Create(s.Context(), newPodReference(podName), binding)
}

func (s *admissionServer) patchPodStatus(podName string) error {
	patch := client.RawPatch(types.StrategicMergePatchType, []byte(`{"status":{"phase":"Running"}}`))
	return s.Client.Status().Patch(s.Context(), newPodReference(podName), patch)
}

// annotatePod adds an annotation, as many network plugins do to every pod.
func (s *admissionServer) annotatePod(podName string) error {
	patch := client.RawPatch(types.StrategicMergePatchType, []byte(`{"metadata":{"annotations":{"example.com/address":"10.0.0.1"}}}`))
	return s.Client.Patch(s.Context(), newPodReference(podName), patch)
}

func newPodReference(podName string) *corev1.Pod {
	return &corev1.Pod{Namespace: metav1.NamespaceDefault, Name: podName}
}
