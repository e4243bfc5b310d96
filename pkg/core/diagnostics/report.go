// Package diagnostics is the report of `kubectl berth doctor` and `berth-agent doctor`: the result of each check, an
// overall verdict, and the next steps.
package diagnostics

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
)

// ErrCheckFailed is the error of a report in which at least one check failed.
var ErrCheckFailed = errors.New("a check failed")

// Result is the outcome of a check.
type Result string

const (
	// ResultOK means that the check found no problem.
	ResultOK Result = "ok"
	// ResultWarning means that the check found a problem that does not prevent use, or could not determine the state.
	ResultWarning Result = "warn"
	// ResultFailure means that the check found a problem that must be fixed.
	ResultFailure Result = "FAIL"
)

// Check is one line of a report.
type Check struct {
	Section string `json:"section"`
	Name    string `json:"name"`
	Result  Result `json:"result"`
	Finding string `json:"finding"`
	// NextStep is an instruction that resolves a warning or a failure.
	NextStep string `json:"next,omitempty"`
	// Skipped is set on a warning for a check that could not run.
	Skipped bool `json:"skipped,omitempty"`
}

// Report collects checks. The zero value is an empty report.
type Report struct {
	Checks []Check `json:"checks"`

	currentSection string
}

// StartSection sets the section of the checks that are added afterwards.
func (r *Report) StartSection(title string) {
	r.currentSection = title
}

// AddPass adds a check with ResultOK.
func (r *Report) AddPass(name, finding string) {
	r.addCheck(ResultOK, name, finding, "")
}

// AddWarning adds a check with ResultWarning.
func (r *Report) AddWarning(name, finding, nextStep string) {
	r.addCheck(ResultWarning, name, finding, nextStep)
}

// AddSkipped adds a warning for a check that could not run. A report with such a check never calls the subject usable.
func (r *Report) AddSkipped(name, finding, nextStep string) {
	r.addCheck(ResultWarning, name, finding, nextStep)
	r.Checks[len(r.Checks)-1].Skipped = true
}

// AddFailure adds a check with ResultFailure.
func (r *Report) AddFailure(name, finding, nextStep string) {
	r.addCheck(ResultFailure, name, finding, nextStep)
}

func (r *Report) addCheck(result Result, name, finding, nextStep string) {
	r.Checks = append(r.Checks, Check{
		Section:  r.currentSection,
		Name:     name,
		Result:   result,
		Finding:  finding,
		NextStep: nextStep,
	})
}

// Err returns ErrCheckFailed if a check failed, and nil otherwise.
func (r *Report) Err() error {
	if r.hasResult(ResultFailure) {
		return ErrCheckFailed
	}
	return nil
}

func (r *Report) hasResult(result Result) bool {
	return slices.ContainsFunc(r.Checks, func(check Check) bool { return check.Result == result })
}

// Print writes the checks by section, the verdict and the next steps.
func (r *Report) Print(out io.Writer) error {
	var text strings.Builder
	for index, check := range r.Checks {
		if index == 0 || check.Section != r.Checks[index-1].Section {
			fmt.Fprintf(&text, "\n%s\n", removeControlCharacters(check.Section))
		}
		fmt.Fprintf(&text, "  %-5s %-11s %s\n", check.Result, check.Name, removeControlCharacters(check.Finding))
	}
	fmt.Fprintf(&text, "\nVerdict: %s.\n", r.ComputeVerdict().describe())
	for _, step := range r.listNextSteps() {
		fmt.Fprintf(&text, "  Next: %s.\n", removeControlCharacters(step))
	}
	if _, err := io.WriteString(out, strings.TrimLeft(text.String(), "\n")); err != nil {
		return fmt.Errorf("printing the report: %w", err)
	}
	return nil
}

// Verdict is the overall result of a report.
type Verdict string

const (
	// VerdictFailed means that a check failed.
	VerdictFailed Verdict = "Failed"
	// VerdictUnknown means that no check failed, but that some could not run.
	VerdictUnknown Verdict = "Unknown"
	// VerdictWarnings means that all checks ran, and that some have a warning.
	VerdictWarnings Verdict = "Warnings"
	// VerdictPassed means that all checks passed.
	VerdictPassed Verdict = "Passed"
)

// ComputeVerdict returns the overall result of the checks.
func (r *Report) ComputeVerdict() Verdict {
	switch {
	case r.hasResult(ResultFailure):
		return VerdictFailed
	case slices.ContainsFunc(r.Checks, func(check Check) bool { return check.Skipped }):
		return VerdictUnknown
	case r.hasResult(ResultWarning):
		return VerdictWarnings
	default:
		return VerdictPassed
	}
}

func (v Verdict) describe() string {
	switch v {
	case VerdictFailed:
		return "action needed"
	case VerdictUnknown:
		return "unknown, because some checks could not run"
	case VerdictWarnings:
		return "usable, with warnings"
	default:
		return "all checks passed"
	}
}

// listNextSteps returns the distinct next steps, with those of failures before those of warnings.
func (r *Report) listNextSteps() []string {
	var steps []string
	for _, result := range []Result{ResultFailure, ResultWarning} {
		for _, check := range r.Checks {
			if check.Result == result && !slices.Contains(steps, check.NextStep) {
				steps = append(steps, check.NextStep)
			}
		}
	}
	return steps
}

// removeControlCharacters keeps text from a driver or a cluster on one line, and free of terminal escape sequences.
func removeControlCharacters(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
}
