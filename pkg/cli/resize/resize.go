// Package resize implements `kubectl berth resize`, which changes the budget of a container without a restart.
package resize

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/completion"
	"github.com/berth-sh/berth/pkg/cli/internal/factory"
	"github.com/berth-sh/berth/pkg/cli/internal/flags"
	"github.com/berth-sh/berth/pkg/cli/internal/names"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
)

const long = `Change the VRAM budget of a container without restarting it, by setting the pod's annotation
resize.berth.sh/<container>. SIZE is the total over the container's cards, and at most its berth.sh/vram limit.
For a burstable container, SIZE is the guaranteed minimum.

A resize that is not possible yet stays pending, and completes when it becomes possible. The pod's berth.sh/Resized
condition has the reason. The annotation does not carry over to the pod's replacement.`

const example = `  # Give a container 9Gi, and wait until its cap has changed
  kubectl berth resize llm-0 9Gi --wait

  # Return to the budget that the pod's limits or right-sizing determine
  kubectl berth resize llm-0 -c server --reset

  # Check a new budget for all pods of an app
  kubectl berth resize -l app=llm 9Gi --dry-run=client`

// Options are the flags, arguments and dependencies of the command.
type Options struct {
	genericiooptions.IOStreams
	PrintFlags printers.Flags
	// PodName is empty if Selector is set.
	PodName       string
	Selector      labels.Selector
	ContainerName string
	// Size is empty if Reset is set.
	Size    string
	Reset   bool
	DryRun  flags.DryRun
	Wait    bool
	Timeout time.Duration

	pods       corev1client.PodInterface
	namespaces corev1client.NamespaceInterface
}

// NewCommand returns the resize command.
func NewCommand(f factory.Factory, streams genericiooptions.IOStreams) *cobra.Command {
	o := &Options{IOStreams: streams}
	cmd := &cobra.Command{
		Use:               "resize (POD | -l SELECTOR) (SIZE | --reset)",
		Short:             "Change the VRAM budget of a container without restarting it",
		Long:              long,
		Example:           example,
		ValidArgsFunction: completion.ForPods(f),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.Complete(f, args); err != nil {
				return err
			}
			if err := o.Validate(); err != nil {
				return err
			}
			return o.Run(cmd.Context())
		},
	}
	o.PrintFlags.AddFlags(cmd)
	o.DryRun.AddFlagWithImpliedValue(cmd, flags.DryRunServer)
	flags.AddSelectorFlag(cmd, &o.Selector, "Label selector for the pods to resize, such as app=llm.")
	cmd.Flags().StringVarP(&o.ContainerName, "container", "c", "",
		"The container to resize. Required if several containers have a berth.sh/vram limit.")
	cmd.Flags().BoolVar(&o.Reset, "reset", false, "Remove the container's resize annotation instead of setting it.")
	cmd.Flags().BoolVar(&o.Wait, "wait", false, "Wait until the budget is in force, and print the reason while it is not.")
	cmd.Flags().DurationVar(&o.Timeout, "timeout", 0, "How long to wait with --wait. Zero means indefinitely.")
	return cmd
}

// Complete fills in the options that come from the arguments and the environment.
func (o *Options) Complete(f factory.Factory, args []string) error {
	if err := o.parseArguments(args); err != nil {
		return err
	}
	namespace, _, err := f.Namespace()
	if err != nil {
		return fmt.Errorf("reading the current namespace: %w", err)
	}
	clients, err := f.NewClients()
	if err != nil {
		return err
	}
	o.pods = clients.Kubernetes.CoreV1().Pods(namespace)
	o.namespaces = clients.Kubernetes.CoreV1().Namespaces()
	return nil
}

func (o *Options) parseArguments(args []string) error {
	if o.Selector.Empty() {
		if len(args) == 0 {
			return errors.New("specify the name of a pod, or --selector")
		}
		var err error
		o.PodName, err = names.ParsePod(args[0])
		if err != nil {
			return fmt.Errorf("%w. A resize lasts only as long as the pod; to change future pods, edit the workload's %s limit",
				err, v1alpha1.ResourceVRAM)
		}
		args = args[1:]
	}
	if len(args) > 1 {
		return fmt.Errorf("expected one pod or --selector, and one size, but the arguments end with %q", args)
	}
	if len(args) == 1 {
		o.Size = args[0]
	}
	return nil
}

// Validate returns an error if the options are invalid.
func (o *Options) Validate() error {
	switch {
	case o.Size == "" && !o.Reset:
		return errors.New("specify a size, such as 9Gi, or --reset")
	case o.Size != "" && o.Reset:
		return errors.New("--reset cannot be combined with a size")
	case o.Wait && o.DryRun.IsSet():
		return errors.New("--wait cannot be combined with --dry-run")
	case o.Timeout < 0:
		return fmt.Errorf("--timeout must not be negative, but is %s", o.Timeout)
	case o.Timeout > 0 && !o.Wait:
		return errors.New("--timeout requires --wait")
	default:
		return o.PrintFlags.Validate()
	}
}

// target is a container to resize.
type target struct {
	pod           *corev1.Pod
	containerName string
}

// Run sets or removes the annotation of each selected pod, and waits for the results if Wait is set. It changes no pod
// unless the request is valid for all.
func (o *Options) Run(ctx context.Context) error {
	targets, err := o.listTargets(ctx)
	if err != nil {
		return err
	}
	var updatedPods []*corev1.Pod
	for _, current := range targets {
		updated, err := o.patchAnnotation(ctx, current.pod, current.containerName)
		if err != nil {
			return err
		}
		updatedPods = append(updatedPods, updated)
		hasChanged := current.pod.Annotations[request.GetResizeKey(current.containerName)] != o.Size
		if err := o.printOutcome(current.pod, o.describeChange(current.containerName, hasChanged)); err != nil {
			return err
		}
	}
	if err := o.printPods(updatedPods); err != nil || !o.Wait {
		return err
	}
	for index, current := range targets {
		acceptsAnyBudget := o.Reset && o.isRightSized(ctx, current.pod)
		if err := o.waitForResize(ctx, newProgress(current.pod, updatedPods[index], current.containerName, acceptsAnyBudget)); err != nil {
			return err
		}
	}
	return nil
}

// listTargets returns the container to resize in each selected pod.
func (o *Options) listTargets(ctx context.Context) ([]target, error) {
	pods, err := o.listPods(ctx)
	if err != nil {
		return nil, err
	}
	var targets []target
	for index := range pods {
		pod := &pods[index]
		containerName, err := o.selectContainer(pod)
		if err == nil && !o.Reset {
			err = validateSize(pod, containerName, o.Size)
		}
		if err != nil && o.PodName == "" {
			return nil, fmt.Errorf("%s: %w", names.FormatPod(pod.Name), err)
		}
		if err != nil {
			return nil, err
		}
		targets = append(targets, target{pod: pod, containerName: containerName})
	}
	return targets, nil
}

// listPods returns the named pod, or the active pods that match Selector.
func (o *Options) listPods(ctx context.Context) ([]corev1.Pod, error) {
	if o.Selector.Empty() {
		pod, err := o.pods.Get(ctx, o.PodName, metav1.GetOptions{})
		if err != nil {
			return nil, fmt.Errorf("getting pod %q: %w", o.PodName, err)
		}
		return []corev1.Pod{*pod}, validateActive(pod)
	}
	list, err := o.pods.List(ctx, metav1.ListOptions{LabelSelector: o.Selector.String()})
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	pods := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return validateActive(&pod) != nil })
	if len(pods) == 0 {
		return nil, fmt.Errorf("no active pod matches --selector %q", o.Selector)
	}
	return pods, nil
}

// selectContainer returns the container that -c names, or else the pod's only container with a berth.sh/vram limit.
func (o *Options) selectContainer(pod *corev1.Pod) (string, error) {
	if o.ContainerName != "" {
		_, hasAnnotation := pod.Annotations[request.GetResizeKey(o.ContainerName)]
		if hasAnnotation {
			// An invalid annotation can be replaced or removed.
			return o.ContainerName, nil
		}
		_, err := request.ParseBudget(pod, o.ContainerName)
		return o.ContainerName, err
	}
	var candidates []string
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		if _, hasLimit := container.Resources.Limits[v1alpha1.ResourceVRAM]; hasLimit {
			candidates = append(candidates, container.Name)
		}
	}
	switch len(candidates) {
	case 0:
		return "", fmt.Errorf("pod %q has no container with a %s limit; a whole card or a MIG instance has a fixed size",
			pod.Name, v1alpha1.ResourceVRAM)
	case 1:
		return candidates[0], nil
	default:
		return "", fmt.Errorf("containers %s have a %s limit; select one with -c",
			display.FormatList(candidates), v1alpha1.ResourceVRAM)
	}
}

// validateSize returns an error if the container cannot be resized to value. It does not depend on the admission
// policies, which an administrator can remove.
func validateSize(pod *corev1.Pod, containerName, value string) error {
	annotated := pod.DeepCopy()
	metav1.SetMetaDataAnnotation(&annotated.ObjectMeta, request.GetResizeKey(containerName), value)
	if _, err := request.ParseBudget(annotated, containerName); err != nil {
		return err
	}
	if granted := findGrant(pod, containerName); granted != nil && granted.IsMIG() {
		return fmt.Errorf("container %q was granted MIG instance %s, which has a fixed size; replace the pod",
			containerName, granted.MIG.Profile)
	}
	return nil
}

// validateActive returns an error if pod is terminating or has finished.
func validateActive(pod *corev1.Pod) error {
	if pod.DeletionTimestamp != nil {
		return fmt.Errorf("pod %q is terminating", pod.Name)
	}
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return fmt.Errorf("pod %q has finished", pod.Name)
	}
	return nil
}

// patchAnnotation returns the pod with the annotation set to Size, or removed.
func (o *Options) patchAnnotation(ctx context.Context, pod *corev1.Pod, containerName string) (*corev1.Pod, error) {
	key := request.GetResizeKey(containerName)
	if o.DryRun.IsClient() {
		updated := pod.DeepCopy()
		delete(updated.Annotations, key)
		if !o.Reset {
			metav1.SetMetaDataAnnotation(&updated.ObjectMeta, key, o.Size)
		}
		return updated, nil
	}
	var patch struct {
		Metadata struct {
			// UID makes the patch fail if the pod has been replaced by another of the same name.
			UID types.UID `json:"uid"`
			// A nil value removes the annotation.
			Annotations map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.UID = pod.UID
	patch.Metadata.Annotations = map[string]*string{key: nil}
	if !o.Reset {
		patch.Metadata.Annotations[key] = &o.Size
	}
	encodedPatch, err := json.Marshal(patch)
	if err != nil {
		return nil, fmt.Errorf("encoding annotation %s: %w", key, err)
	}

	options := metav1.PatchOptions{DryRun: o.DryRun.APIOptions()}
	updated, err := o.pods.Patch(ctx, pod.Name, types.MergePatchType, encodedPatch, options)
	if err != nil {
		return nil, fmt.Errorf("updating annotation %s of pod %q: %w", key, pod.Name, err)
	}
	return updated, nil
}

func (o *Options) describeChange(containerName string, hasChanged bool) string {
	var description string
	switch {
	case o.Reset && hasChanged:
		description = fmt.Sprintf("resize annotation of container %q removed", containerName)
	case o.Reset:
		description = fmt.Sprintf("has no resize annotation for container %q", containerName)
	default:
		description = fmt.Sprintf("resize of container %q to %s requested", containerName, o.Size)
	}
	if o.DryRun.IsSet() {
		description += " (dry run)"
	}
	return description
}

// findGrant returns the first grant of a container, or nil if the pod has no readable grant for it.
func findGrant(pod *corev1.Pod, containerName string) *grant.Grant {
	record, err := grant.ParseRecord(pod.UID, pod.Annotations)
	if err != nil {
		return nil
	}
	return grant.FindByContainer(record.Grants, containerName)
}
