package golden

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/kube"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// readSchemas returns the schemas of the current CRDs by kind.
func readSchemas(t *testing.T) map[string]*apiextensions.JSONSchemaProps {
	paths, err := filepath.Glob(filepath.Join(harness.ChartPath(), "files", "crd", "*.yaml"))
	RequireNoError(t, err)
	schemas := map[string]*apiextensions.JSONSchemaProps{}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		RequireNoError(t, err)
		var crd apiextensionsv1.CustomResourceDefinition
		RequireNoError(t, yaml.Unmarshal(content, &crd))
		properties := &apiextensions.JSONSchemaProps{}
		versioned := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
		err = apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(versioned, properties, nil)
		RequireNoError(t, err)
		schemas[crd.Spec.Names.Kind] = properties
	}
	return schemas
}

// checkCustomResource checks that a stored object loses no field in the current Go type or through pruning by the
// current CRD, and that it passes the validation of that CRD.
func checkCustomResource(t *testing.T, object *unstructured.Unstructured, properties *apiextensions.JSONSchemaProps) {
	stored, err := object.MarshalJSON()
	RequireNoError(t, err)

	typed, err := kube.NewScheme().New(object.GroupVersionKind())
	RequireNoError(t, err)
	RequireNoError(t, json.Unmarshal(stored, typed))
	RequireNoError(t, CheckPreserved(stored, typed))

	structural, err := schema.NewStructural(properties)
	RequireNoError(t, err)
	pruned := object.DeepCopy()
	pruning.Prune(pruned.Object, structural, true)
	RequireNoError(t, CheckPreserved(stored, pruned))

	validator, _, err := validation.NewSchemaValidator(properties)
	RequireNoError(t, err)
	RequireNoError(t, validation.ValidateCustomResource(nil, object.Object, validator).ToAggregate())
}

func TestCustomResourcesPassCurrentTypesAndCRDs(t *testing.T) {
	schemas := readSchemas(t)
	checkedKinds := map[string]bool{}
	for _, file := range []string{"running.json", "transient.json", "workingsets.json", "remaining-fields.json"} {
		for _, object := range ReadObjects(t, "cluster/"+file) {
			if object.GroupVersionKind().Group != v1alpha1.Group {
				continue
			}
			checkedKinds[object.GetKind()] = true
			t.Run(file+"/"+object.GetName(), func(t *testing.T) {
				checkCustomResource(t, &object, schemas[object.GetKind()])
			})
		}
	}
	// The files have objects of every kind: GPUCard, GPUPolicy, GPURepack and WorkingSet.
	RequireNoError(t, CheckValue("count of kinds", len(checkedKinds), 4))
}

func TestGrantsKeepEveryField(t *testing.T) {
	podCount := 0
	for _, object := range ReadObjects(t, "cluster/running.json") {
		if object.GetKind() != "Pod" {
			continue
		}
		podCount++
		t.Run(object.GetName(), func(t *testing.T) {
			record, err := grant.ParseRecord(object.GetUID(), object.GetAnnotations())
			RequireNoError(t, err)
			RequireNoError(t, CheckPreserved([]byte(object.GetAnnotations()["berth.sh/grant"]), record))
		})
	}
	RequireNoError(t, CheckValue("count of pods", podCount, 8))
}

// TestWorkingSetIdentitiesAreStable compares the names and fingerprints of sample pods with those that the earlier
// version computed. A difference would orphan or reset the stored usage histories.
func TestWorkingSetIdentitiesAreStable(t *testing.T) {
	var identities []struct {
		Pod            *corev1.Pod
		Container      string
		WorkingSetName string
		Workload       string
		Fingerprint    string
	}
	RequireNoError(t, json.Unmarshal(ReadFile(t, "workingset-identities.json"), &identities))
	RequireNoError(t, CheckValue("count of identities", len(identities), 9))
	for _, expected := range identities {
		pod := expected.Pod
		t.Run(pod.Name+"/"+expected.Container, func(t *testing.T) {
			RequireNoError(t,
				CheckValue("WorkingSet name", workload.GetWorkingSetName(pod, expected.Container),
					expected.WorkingSetName),
				CheckValue("workload key", workload.GetKey(pod), expected.Workload),
				CheckValue("fingerprint", workload.ComputeFingerprint(pod, expected.Container), expected.Fingerprint),
			)
		})
	}
}
