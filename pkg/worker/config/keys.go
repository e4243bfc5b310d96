package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// listExamplesByKey returns a valid value for each key of the file.
func listExamplesByKey() map[string]string {
	return map[string]string{
		"desktopHeadroom": "2Gi",
		"engine":          "unix:///run/podman/podman.sock",
		"hours":           `[{days: [Mon, Tue], from: "22:00", to: "07:00"}]`,
		"kubeconfig":      "/etc/berth/worker.kubeconfig",
		"labels":          "{room: attic}",
		"leaseDuration":   "40s",
		"namespaces":      "[lab, ml]",
		"resumeDelay":     "1m",
		"stateDirectory":  "/var/lib/berth-worker",
		"volumes":         "[{name: data, path: /srv/data, readOnly: true}]",
	}
}

// describeDecodeError returns an error that names the key of content that caused decodeErr, because the errors of
// quantities and durations name none. It returns decodeErr if no single key is the cause, as for a syntax error.
func describeDecodeError(content []byte, decodeErr error) error {
	var valuesByKey map[string]json.RawMessage
	if err := yaml.UnmarshalStrict(content, &valuesByKey); err != nil {
		return decodeErr
	}
	examplesByKey := listExamplesByKey()
	for _, key := range slices.Sorted(maps.Keys(valuesByKey)) {
		example, isKnown := examplesByKey[key]
		if !isKnown {
			return fmt.Errorf("unknown field %q; the fields are %s", key, strings.Join(slices.Sorted(maps.Keys(examplesByKey)), ", "))
		}
		if err := yaml.UnmarshalStrict(fmt.Appendf(nil, "%s: %s", key, valuesByKey[key]), &Config{}); err != nil {
			return fmt.Errorf("%s: invalid value %s; expected a value such as %s", key, valuesByKey[key], example)
		}
	}
	return decodeErr
}

// hasFurtherDocument reports whether content has a YAML document with content after its first one.
func hasFurtherDocument(content []byte) bool {
	decoder := yamlv3.NewDecoder(bytes.NewReader(content))
	for index := 0; ; index++ {
		var valuesByKey map[string]yamlv3.Node
		err := decoder.Decode(&valuesByKey)
		if errors.Is(err, io.EOF) {
			return false
		}
		if err != nil || (index > 0 && len(valuesByKey) > 0) {
			return index > 0
		}
	}
}
