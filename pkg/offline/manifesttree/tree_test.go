package manifesttree

import (
	"maps"
	"slices"
	"testing"

	. "github.com/berth-sh/berth/test/fixture"
)

const (
	completeDeployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: llm}\n" +
		"spec: {selector: {}, template: {spec: {containers: [{name: main}]}}}\n"
	partialDeployment = "kind: Deployment\nmetadata: {name: llm}\nspec: {template: {spec: {containers: [{name: main}]}}}\n"
)

func loadFiles(contentsByPath map[string]string) (*Tree, error) {
	var inputs []Input
	for _, path := range slices.Sorted(maps.Keys(contentsByPath)) {
		inputs = append(inputs, Input{Path: path, Content: []byte(contentsByPath[path])})
	}
	return Load(inputs)
}

func TestFilesInDirectoryAreClassified(t *testing.T) {
	testCases := map[string]struct {
		content             string
		expectedHasManifest bool
		expectedError       string
	}{
		"manifest":                     {content: completeDeployment, expectedHasManifest: true},
		"application configuration":    {content: "automation: !include automations.yaml\n"},
		"list":                         {content: "- hosts: all\n"},
		"empty file":                   {},
		"JSON with comments":           {content: "{\n  // strict\n  \"a\": 1,,\n}\n"},
		"Helm template":                {content: "apiVersion: v1\nkind: Pod\n{{- if .Values.a }}\nspec: {}\n{{- end }}\n"},
		"SOPS secret":                  {content: "apiVersion: v1\nkind: Secret\nsops: {version: 3.9.0}\n"},
		"manifest with a syntax error": {content: "apiVersion: v1\nkind: [\n", expectedError: "a\\x1b.yaml:2: "},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			tree, err := loadFiles(map[string]string{"a\x1b.yaml": testCase.content})
			if testCase.expectedError != "" {
				RequireNoError(t, CheckErrorContains(err, testCase.expectedError))
				return
			}
			RequireNoError(t, err)
			text, err := tree.Files[0].Format()
			RequireNoError(t, err,
				CheckValue("HasManifest()", tree.Files[0].HasManifest(), testCase.expectedHasManifest),
				CheckValue("text", text, testCase.content),
			)
		})
	}
}

func TestExplicitTemplateIsAnError(t *testing.T) {
	_, err := Load([]Input{{Path: "a.yaml", Content: []byte("name: {{ .Values.name }}\n"), IsExplicit: true}})
	RequireNoError(t, CheckErrorContains(err, "a.yaml:1: ", "render it first"))
}

func TestPatchesFindNearestBase(t *testing.T) {
	tree, err := loadFiles(map[string]string{
		"a/base/app.yaml":           completeDeployment,
		"b/base/app.yaml":           completeDeployment,
		"b/prod/kustomization.yaml": "patches:\n- path: ./named.yaml\n- {path: ops.json, target: {kind: Deployment, name: llm}}\n",
		"b/prod/named.yaml":         completeDeployment,
		"b/prod/ops.json":           `[{"op": "remove", "path": "/spec/replicas"}]`,
		"b/test/unnamed.yaml":       partialDeployment,
	})
	RequireNoError(t, err)

	expectedRoles := map[string]Role{"b/prod/named.yaml": RolePatch, "b/prod/ops.json": RoleJSONPatch, "b/test/unnamed.yaml": RolePatch}
	for _, unit := range tree.Units {
		path := unit.File.Path
		RequireNoError(t, CheckValue("role of "+path, unit.Role, expectedRoles[path]))
		if unit.Role != RoleManifest {
			RequireNoError(t, CheckValue("base of "+path, unit.Base.File.Path, "b/base/app.yaml"))
		}
	}
}
