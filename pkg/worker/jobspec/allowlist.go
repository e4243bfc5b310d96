package jobspec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// allowList describes the values of one JSON field that a worker honors. It applies to each element of an array. The
// zero value allows every value.
type allowList struct {
	// fields, if it is not nil, has the only keys that an object may have.
	fields fields
	// values, if it is not nil, has the only values of a scalar, as fmt prints them.
	values []string
}

type fields map[string]allowList

func allowFields(allowed fields) allowList {
	return allowList{fields: allowed}
}

func allowValues(values ...string) allowList {
	return allowList{values: values}
}

// listViolations returns a message for each field at or below path that the list does not allow.
func (l allowList) listViolations(path string, value any) []string {
	var violations []string
	switch typed := value.(type) {
	case nil:
	case []any:
		for index, element := range typed {
			violations = append(violations, l.listViolations(fmt.Sprintf("%s[%d]", path, index), element)...)
		}
	case map[string]any:
		if l.fields == nil {
			break
		}
		for _, key := range slices.Sorted(maps.Keys(typed)) {
			child, isAllowed := l.fields[key]
			if isAllowed {
				violations = append(violations, child.listViolations(path+"."+key, typed[key])...)
			} else {
				violations = append(violations, path+"."+key+" is not supported")
			}
		}
	default:
		if text := fmt.Sprint(value); l.values != nil && !slices.Contains(l.values, text) {
			violations = append(violations, fmt.Sprintf("%s is %q, but must be %s", path, text, strings.Join(l.values, " or ")))
		}
	}
	return violations
}

// newJobAllowList returns the fields of a Job's spec. workerjob.ValidateSpec checks their values.
func newJobAllowList() allowList {
	return allowFields(fields{
		"activeDeadlineSeconds":   {},
		"backoffLimit":            {},
		"completionMode":          {},
		"completions":             {},
		"managedBy":               {},
		"manualSelector":          {},
		"parallelism":             {},
		"podFailurePolicy":        {},
		"podReplacementPolicy":    {},
		"selector":                {},
		"suspend":                 {},
		"ttlSecondsAfterFinished": {},
		"template": allowFields(fields{
			"metadata": allowFields(fields{"name": {}, "namespace": {}, "creationTimestamp": {}, "labels": {}, "annotations": {}}),
			"spec":     newPodAllowList(),
		}),
	})
}

// newPodAllowList returns the fields of a pod's spec. The API server adds some of them to every Job as defaults.
func newPodAllowList() allowList {
	return allowFields(fields{
		"automountServiceAccountToken":  allowValues("false"),
		"containers":                    newContainerAllowList(),
		"dnsPolicy":                     allowValues("ClusterFirst", "Default"),
		"enableServiceLinks":            allowValues("false"),
		"hostname":                      {},
		"hostUsers":                     allowValues("true"),
		"nodeSelector":                  {},
		"os":                            allowFields(fields{"name": allowValues("linux")}),
		"priorityClassName":             {},
		"restartPolicy":                 allowValues("Never", "OnFailure"),
		"schedulerName":                 allowValues("default-scheduler", v1alpha1.SchedulerName),
		"terminationGracePeriodSeconds": {},
		"tolerations":                   {},
		"securityContext": allowFields(fields{
			"runAsGroup":         {},
			"runAsNonRoot":       {},
			"runAsUser":          {},
			"seccompProfile":     newSeccompAllowList(),
			"supplementalGroups": {},
		}),
		"volumes": allowFields(fields{
			"name":                  {},
			"emptyDir":              allowFields(fields{"medium": allowValues("Memory"), "sizeLimit": {}}),
			"persistentVolumeClaim": allowFields(fields{"claimName": {}, "readOnly": {}}),
		}),
	})
}

func newContainerAllowList() allowList {
	resources := allowFields(fields{
		"cpu":                          {},
		"memory":                       {},
		string(v1alpha1.ResourceVRAM):  {},
		string(v1alpha1.ResourceCards): {},
		string(v1alpha1.ResourceGPU):   {},
	})
	keyReference := allowFields(fields{"name": {}, "key": {}, "optional": {}})
	objectReference := allowFields(fields{"name": {}, "optional": {}})
	return allowFields(fields{
		"name":                     {},
		"image":                    {},
		"imagePullPolicy":          {},
		"command":                  {},
		"args":                     {},
		"workingDir":               {},
		"terminationMessagePath":   allowValues("/dev/termination-log"),
		"terminationMessagePolicy": {},
		"resources":                allowFields(fields{"limits": resources, "requests": resources}),
		"volumeMounts":             allowFields(fields{"name": {}, "mountPath": {}, "readOnly": {}}),
		"envFrom":                  allowFields(fields{"prefix": {}, "configMapRef": objectReference, "secretRef": objectReference}),
		"env": allowFields(fields{
			"name":  {},
			"value": {},
			"valueFrom": allowFields(fields{
				"configMapKeyRef": keyReference,
				"secretKeyRef":    keyReference,
				"fieldRef":        allowFields(fields{"apiVersion": {}, "fieldPath": allowValues(fieldPathName, fieldPathNamespace, fieldPathNodeName)}),
			}),
		}),
		"securityContext": allowFields(fields{
			"allowPrivilegeEscalation": allowValues("false"),
			"capabilities":             allowFields(fields{"drop": {}}),
			"privileged":               allowValues("false"),
			"readOnlyRootFilesystem":   {},
			"runAsGroup":               {},
			"runAsNonRoot":             {},
			"runAsUser":                {},
			"seccompProfile":           newSeccompAllowList(),
		}),
	})
}

func newSeccompAllowList() allowList {
	return allowFields(fields{"type": allowValues("RuntimeDefault")})
}

// isAnnotationAllowed reports whether a worker honors a pod annotation, or the annotation has no effect on a pod.
func isAnnotationAllowed(key string) bool {
	switch key {
	case v1alpha1.AnnotationPreemptible, v1alpha1.AnnotationWorkload, v1alpha1.AnnotationSameCard,
		v1alpha1.AnnotationCardSelector, v1alpha1.AnnotationCardPreference, v1alpha1.AnnotationInterconnect:
		return true
	}
	domain, _, _ := strings.Cut(key, "/")
	isReadByBerth := domain == v1alpha1.Group || strings.HasSuffix(domain, "."+v1alpha1.Group)
	// The kubelet reads AppArmor profiles and bandwidth limits from these annotations.
	isReadByKubelet := strings.HasSuffix(domain, ".security.beta.kubernetes.io") || strings.HasSuffix(key, "gress-bandwidth")
	return !isReadByBerth && !isReadByKubelet
}
