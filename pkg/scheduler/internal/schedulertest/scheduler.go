// Package schedulertest runs the real kube-scheduler code in a unit test, against a fake clientset.
package schedulertest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

const (
	waitTimeout     = 30 * time.Second
	pollPeriod      = 5 * time.Millisecond
	eventBufferSize = 1000
)

// Scheduler is a kube-scheduler with one profile, which has Berth's scheduler name.
type Scheduler struct {
	*scheduler.Scheduler
	Client    *Client
	Informers informers.SharedInformerFactory
	Profile   config.KubeSchedulerProfile

	t        testing.TB
	recorder *events.FakeRecorder
}

// New returns a Scheduler for a cluster that contains objects. Its profile has the default plugins, except for
// DefaultPreemption, and the plugin that factory creates. Call Start to run it until the test ends.
func New(t testing.TB, pluginName string, factory frameworkruntime.PluginFactory, objects ...runtime.Object) *Scheduler {
	t.Helper()
	s := &Scheduler{
		Client:   newClient(objects...),
		Profile:  newProfile(t, pluginName),
		t:        t,
		recorder: events.NewFakeRecorder(eventBufferSize),
	}
	s.Informers = scheduler.NewInformerFactory(s.Client, 0, nil)

	var err error
	s.Scheduler, err = scheduler.New(s.newContext(), s.Client, s.Informers, nil,
		func(string) events.EventRecorderLogger { return s.recorder },
		scheduler.WithProfiles(s.Profile),
		scheduler.WithFrameworkOutOfTreeRegistry(frameworkruntime.Registry{pluginName: factory}),
	)
	if err != nil {
		t.Fatalf("creating the scheduler: %v", err)
	}
	return s
}

// newContext returns a context that ends with the test, and whose logger discards all output.
func (s *Scheduler) newContext() context.Context {
	return klog.NewContext(s.t.Context(), klog.Logger{})
}

func newProfile(t testing.TB, pluginName string) config.KubeSchedulerProfile {
	t.Helper()
	defaults, err := latest.Default()
	if err != nil {
		t.Fatalf("loading the default configuration: %v", err)
	}
	profile := defaults.Profiles[0]
	profile.SchedulerName = v1alpha1.SchedulerName

	// As in berth-scheduler, the plugin filters last, binds first, and outweighs the plugins that spread pods.
	plugins := slices.DeleteFunc(profile.Plugins.MultiPoint.Enabled, func(plugin config.Plugin) bool {
		return plugin.Name == names.DefaultPreemption || plugin.Name == names.DefaultBinder
	})
	// The plugins for a pod's own preferences outweigh it in turn.
	preferencePlugins := []string{names.TaintToleration, names.NodeAffinity, names.PodTopologySpread, names.InterPodAffinity}
	for index := range plugins {
		if slices.Contains(preferencePlugins, plugins[index].Name) {
			plugins[index].Weight *= 200_000
		}
	}
	plugins = append(plugins,
		config.Plugin{Name: pluginName, Weight: 1000},
		config.Plugin{Name: names.DefaultBinder},
	)
	profile.Plugins.MultiPoint.Enabled = plugins
	for _, pluginConfig := range profile.PluginConfig {
		switch args := pluginConfig.Args.(type) {
		case *config.NodeResourcesFitArgs:
			args.IgnoredResourceGroups = []string{v1alpha1.Group}
		case *config.PodTopologySpreadArgs:
			args.DefaultingType = config.ListDefaulting
		}
	}
	return profile
}

// NewNode returns a node that has 8 CPUs and 64Gi of memory.
func NewNode(name string) *corev1.Node {
	return &corev1.Node{
		Name:   name,
		Labels: map[string]string{corev1.LabelHostname: name},
		Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{
			corev1.ResourceCPU:    resource.MustParse("8"),
			corev1.ResourceMemory: resource.MustParse("64Gi"),
			corev1.ResourcePods:   resource.MustParse("110"),
		}},
	}
}

// Start starts the informers, waits for them to sync, and starts the scheduling loop.
func (s *Scheduler) Start() {
	s.t.Helper()
	ctx := s.newContext()
	s.Informers.Start(ctx.Done())
	s.Informers.WaitForCacheSync(ctx.Done())
	if err := s.WaitForHandlersSync(ctx); err != nil {
		s.t.Fatalf("waiting for the event handlers: %v", err)
	}
	go s.Run(ctx)
}

// CreatePod creates pod.
func (s *Scheduler) CreatePod(pod *corev1.Pod) {
	s.t.Helper()
	if _, err := s.Client.CoreV1().Pods(pod.Namespace).Create(s.newContext(), pod, metav1.CreateOptions{}); err != nil {
		s.t.Fatalf("creating pod %q: %v", pod.Name, err)
	}
}

// DeletePod deletes a pod of the default namespace, with no grace period.
func (s *Scheduler) DeletePod(name string) {
	s.t.Helper()
	err := s.Client.CoreV1().Pods(metav1.NamespaceDefault).Delete(s.newContext(), name, metav1.DeleteOptions{})
	if err != nil {
		s.t.Fatalf("deleting pod %q: %v", name, err)
	}
}

// GetPod returns a pod of the default namespace, or nil if it does not exist.
func (s *Scheduler) GetPod(name string) *corev1.Pod {
	pod, err := s.Client.CoreV1().Pods(metav1.NamespaceDefault).Get(s.newContext(), name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return pod
}

// WaitUntil fails the test unless isDone returns true within waitTimeout.
func (s *Scheduler) WaitUntil(description string, isDone func() bool) {
	s.t.Helper()
	err := wait.PollUntilContextTimeout(s.newContext(), pollPeriod, waitTimeout, true, func(context.Context) (bool, error) {
		return isDone(), nil
	})
	if err != nil {
		s.t.Fatalf("waiting until %s: %v", description, err)
	}
}

// WaitForBind returns a pod once it is bound.
func (s *Scheduler) WaitForBind(name string) *corev1.Pod {
	s.t.Helper()
	s.WaitUntil(fmt.Sprintf("pod %q is bound", name), func() bool { return s.GetPod(name).Spec.NodeName != "" })
	return s.GetPod(name)
}

// WaitForRejection returns the message of a pod's PodScheduled condition, once the pod has one.
func (s *Scheduler) WaitForRejection(name string) string {
	s.t.Helper()
	s.WaitUntil(fmt.Sprintf("pod %q is rejected", name), func() bool { return len(s.GetPod(name).Status.Conditions) > 0 })
	return s.GetPod(name).Status.Conditions[0].Message
}

// WaitForEvent returns the next event that has the given reason, as "<type> <reason> <note>".
func (s *Scheduler) WaitForEvent(reason string) string {
	s.t.Helper()
	timeout := time.After(waitTimeout)
	for {
		select {
		case event := <-s.recorder.Events:
			if strings.Fields(event)[1] == reason {
				return event
			}
		case <-timeout:
			s.t.Fatalf("no event with reason %s was recorded within %s", reason, waitTimeout)
		}
	}
}
