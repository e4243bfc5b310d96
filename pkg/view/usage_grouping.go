package view

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// UsageDimension is the property by which a usage report groups pods.
type UsageDimension string

// The dimensions.
const (
	ByNamespace UsageDimension = "namespace"
	ByWorkload  UsageDimension = "workload"
	ByModel     UsageDimension = "model"
	ByLabel     UsageDimension = "label"
)

// UsageGrouping selects the rows of a usage report.
type UsageGrouping struct {
	By UsageDimension
	// LabelKey is set for ByLabel.
	LabelKey string
}

// ParseUsageGrouping parses namespace, workload, model or label=KEY.
func ParseUsageGrouping(text string) (UsageGrouping, error) {
	if key, isLabel := strings.CutPrefix(text, string(ByLabel)+"="); isLabel {
		if problems := validation.IsQualifiedName(key); len(problems) > 0 {
			return UsageGrouping{}, fmt.Errorf("%q is not a label key: %s", key, problems[0])
		}
		return UsageGrouping{By: ByLabel, LabelKey: key}, nil
	}
	switch dimension := UsageDimension(text); dimension {
	case ByNamespace, ByWorkload, ByModel:
		return UsageGrouping{By: dimension}, nil
	default:
		return UsageGrouping{}, fmt.Errorf("%q is not one of namespace, workload, model and label=KEY", text)
	}
}

// String returns the text that ParseUsageGrouping accepts.
func (g UsageGrouping) String() string {
	if g.By == ByLabel {
		return string(ByLabel) + "=" + g.LabelKey
	}
	return string(g.By)
}

// UsageGroup identifies a row of a usage report. Only the fields that the report is grouped by are set.
type UsageGroup struct {
	// Namespace is set in a report by namespace or by workload.
	Namespace string `json:"namespace,omitempty"`
	// Workload is the kind and the name of a workload, such as deployment/llm.
	Workload string `json:"workload,omitempty"`
	// LabelValue is the value of the label. It is omitted for the pods that do not have the label.
	LabelValue string `json:"labelValue,omitempty"`
	// Model is the model of the cards. It is omitted if it is unknown.
	Model string `json:"model,omitempty"`
}

// selectGroup returns the group of some usage. all has the usage's namespace, workload and model.
func (g UsageGrouping) selectGroup(all UsageGroup, labels map[string]string) UsageGroup {
	switch g.By {
	case ByWorkload:
		return UsageGroup{Namespace: all.Namespace, Workload: all.Workload}
	case ByModel:
		return UsageGroup{Model: all.Model}
	case ByLabel:
		return UsageGroup{LabelValue: labels[g.LabelKey]}
	default:
		return UsageGroup{Namespace: all.Namespace}
	}
}

func compareUsageGroups(a, b UsageGroup) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Workload, b.Workload),
		cmp.Compare(a.LabelValue, b.LabelValue), cmp.Compare(a.Model, b.Model))
}
