package resize

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/cli/internal/names"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
)

// printOutcome writes a line about a pod, unless the format is structured.
func (o *Options) printOutcome(pod *corev1.Pod, outcome string) error {
	if o.PrintFlags.IsStructured() {
		return nil
	}
	return printers.PrintLinef(o.Out, "%s %s", names.FormatPod(pod.Name), outcome)
}

// printPods writes the annotated pods as a List, if the format is structured.
func (o *Options) printPods(pods []*corev1.Pod) error {
	if !o.PrintFlags.IsStructured() {
		return nil
	}
	var podNames []string
	for _, pod := range pods {
		printers.PrepareObject(pod, corev1.SchemeGroupVersion.WithKind("Pod"))
		podNames = append(podNames, names.FormatPod(pod.Name))
	}
	return o.PrintFlags.PrintStructured(o.Out, printers.NewList(pods), podNames)
}
