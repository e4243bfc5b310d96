package view

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ReportAPIVersion is the apiVersion of the reports that are not API objects. The API server does not serve this group.
const ReportAPIVersion = "report.berth.sh/v1alpha1"

// NewReportMeta returns the apiVersion and kind of a report.
func NewReportMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: ReportAPIVersion, Kind: kind}
}
