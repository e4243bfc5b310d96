package repack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/flags"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	berthclient "github.com/berth-sh/berth/pkg/kube/clientset/versioned/typed/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/simulate"
)

const (
	pollInterval = 200 * time.Millisecond
	// schedulerTimeout is how long the scheduler may take to set the phase of a new GPURepack.
	schedulerTimeout = time.Minute
)

// applier applies plans by creating GPURepacks.
type applier struct {
	client berthclient.GPURepackInterface
	clock  clock.PassiveClock
	// progress receives one line for each phase that a GPURepack enters.
	progress io.Writer
	dryRun   flags.DryRun
}

// applyPlan creates the GPURepack for a plan, and waits until its phase is terminal. A dry run does not wait.
func (a applier) applyPlan(ctx context.Context, plan simulate.RepackPlan) error {
	repack := &v1alpha1.GPURepack{
		GenerateName: "repack-",
		Spec:         v1alpha1.GPURepackSpec{Pod: plan.Pod, NodeName: plan.To.Node},
	}
	for _, move := range plan.Moves {
		repack.Spec.Restart = append(repack.Spec.Restart, move.Pod)
	}
	if !a.dryRun.IsClient() {
		var err error
		repack, err = a.client.Create(ctx, repack, metav1.CreateOptions{DryRun: a.dryRun.APIOptions()})
		if err != nil {
			return fmt.Errorf("creating the GPURepack for pod %s: %w", plan.Pod, err)
		}
	}
	if a.dryRun.IsSet() {
		return printers.PrintLinef(a.progress, "gpurepack for pod %s created%s", plan.Pod, a.dryRun.Suffix())
	}
	return a.waitForCompletion(ctx, repack.Name)
}

// waitForCompletion polls the named GPURepack and prints each new phase, until the phase is terminal. It returns an
// error if the repack fails, or has no phase after schedulerTimeout.
func (a applier) waitForCompletion(ctx context.Context, name string) error {
	startTime := a.clock.Now()
	var printedPhase v1alpha1.RepackPhase
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		repack, err := a.client.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return false, fmt.Errorf("getting gpurepack/%s: %w", name, err)
		}
		status := repack.Status
		if status.Phase == v1alpha1.RepackFailed {
			return false, fmt.Errorf("gpurepack/%s failed: %s", name, printers.Sanitize(status.Message))
		}
		if status.Phase == "" && a.clock.Since(startTime) > schedulerTimeout {
			return false, a.cancelRepack(ctx, name)
		}
		if status.Phase != printedPhase {
			printedPhase = status.Phase
			// The repack continues whether or not its progress can be shown.
			_ = printers.PrintLinef(a.progress, "gpurepack/%s: %s", name, status.Message)
		}
		return status.Phase.IsTerminal(), nil
	})
}

// cancelRepack deletes a GPURepack that the scheduler has not processed, so that it cannot restart pods later, when
// nobody expects it. The result is always an error.
func (a applier) cancelRepack(ctx context.Context, name string) error {
	timeoutErr := fmt.Errorf("berth-scheduler did not process gpurepack/%s within %s, so the repack is canceled; "+
		"check that berth-scheduler is running", name, schedulerTimeout)
	if err := a.client.Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
		return errors.Join(timeoutErr, fmt.Errorf("deleting gpurepack/%s: %w", name, err))
	}
	return timeoutErr
}
