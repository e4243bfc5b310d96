package config

import (
	"reflect"
	"testing"

	"sigs.k8s.io/yaml"

	. "github.com/berth-sh/berth/test/fixture"
)

func TestDecodeErrorNamesKeyAndExample(t *testing.T) {
	for content, expected := range map[string]string{
		"desktopHeadroom: 2GB":  `desktopHeadroom: invalid value "2GB"; expected a value such as 2Gi`,
		"resumeDelay: 60":       "resumeDelay: invalid value 60; expected a value such as 1m",
		"namespaces: lab":       `namespaces: invalid value "lab"; expected a value such as [lab, ml]`,
		"volumes: [{dir: /a}]":  `volumes: invalid value [{"dir":"/a"}]; expected a value such as [{name: data, path:`,
		"namespace: lab":        `unknown field "namespace"; the fields are desktopHeadroom, engine,`,
		"volumes:\n\t- name: a": "line 2",
	} {
		_, err := Parse([]byte(content))
		RequireNoError(t, CheckErrorContains(err, expected))
	}
}

func TestEveryKeyHasValidExample(t *testing.T) {
	examplesByKey := listExamplesByKey()
	RequireNoError(t, CheckValue("example count", len(examplesByKey), reflect.TypeFor[Config]().NumField()))
	for key, example := range examplesByKey {
		RequireNoError(t, yaml.UnmarshalStrict([]byte(key+": "+example), &Config{}))
	}
}

func TestParseRejectsSecondDocument(t *testing.T) {
	_, errWithSeparators := Parse([]byte("---\nnamespaces: [team]\n---\n"))
	_, errWithSecondDocument := Parse([]byte("namespaces: [team]\n---\nresumeDelay: 5m\n"))
	RequireNoError(t, errWithSeparators, CheckErrorContains(errWithSecondDocument, "more than one YAML document"))
}
