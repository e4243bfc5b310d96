package explain

import (
	"context"
	"io"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/view"
)

// findOnlyWorkerJob returns the explanation of a worker Job if the query is the name of one or of its CronJob,
// and otherwise nil.
func (o *Options) findOnlyWorkerJob(ctx context.Context) (*view.WorkerJobExplanation, error) {
	if len(o.Query.Names) != 1 || o.Query.HasSelector() {
		return nil, nil
	}
	kind, name, hasKind := strings.Cut(o.Query.Names[0], "/")
	if !hasKind {
		return nil, nil
	}
	var explanation *view.WorkerJobExplanation
	var err error
	switch strings.TrimSuffix(strings.ToLower(kind), ".batch") {
	case "job", "jobs":
		explanation, err = o.reader.ExplainWorkerJob(ctx, o.Query.Namespace, name, o.clock.Now())
	case "cronjob", "cronjobs", "cj":
		explanation, err = o.reader.ExplainWorkerCronJob(ctx, o.Query.Namespace, name, o.clock.Now())
	}
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		// The lookup of the workload's pods reports the error.
		return nil, nil
	}
	return explanation, err
}

// printNoWaitingPods reports that no pod waits, and how many Jobs wait for a worker, because those have no pods.
func (o *Options) printNoWaitingPods(ctx context.Context, out io.Writer) error {
	if err := printers.PrintEmptyResult(out, "pods are waiting for a GPU", o.Scope.Name); err != nil {
		return err
	}
	jobs, err := o.reader.ListUnclaimedWorkerJobs(ctx, o.Query.Namespace, o.clock.Now())
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	if len(jobs) == 0 {
		return nil
	}
	return printers.PrintLinef(out, "Found %s waiting for a worker. Run: kubectl berth explain -n %s job/%s",
		display.FormatCount(len(jobs), "Job"), jobs[0].Namespace, jobs[0].Name)
}

func (o *Options) printWorkerJob(out io.Writer, explanation *view.WorkerJobExplanation) error {
	if o.PrintFlags.IsStructured() {
		return o.PrintFlags.PrintStructured(out, explanation, []string{"job.batch/" + explanation.Name})
	}
	text := &printers.Text{}
	text.AddLinef("Job %s/%s is %s. %s", explanation.Namespace, explanation.Name, explanation.State, explanation.Message)
	if explanation.LastAttempt != "" {
		text.AddLinef("Last attempt: %s", explanation.LastAttempt)
	}
	var workerLines []string
	for _, result := range explanation.Workers {
		workerLines = append(workerLines, result.Worker+" "+result.Message)
	}
	text.AddSection("Workers", workerLines)
	if explanation.Logs != "" {
		text.AddParagraph("Log of the last failed attempt:")
		for line := range strings.Lines(explanation.Logs) {
			text.AddVerbatimLine("  " + strings.TrimRight(line, "\r\n"))
		}
	}
	return o.PrintFlags.PrintText(out, text)
}
