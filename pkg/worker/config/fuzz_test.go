package config

import (
	"bytes"
	"encoding/json"
	"testing"
)

// FuzzParse checks that an accepted configuration names a namespace, and is unchanged when it is written and read again.
func FuzzParse(f *testing.F) {
	f.Add([]byte("namespaces: [lab]\ndesktopHeadroom: 1.5Gi\nresumeDelay: 1m\nlabels: {site: a}\n"))
	f.Add([]byte("namespaces: [lab]\nvolumes: [{name: a, path: /srv, readOnly: true}]\nhours: [{days: [Mon], from: 22:00, to: 07:00}]\n---\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		config, err := Parse(content)
		if err != nil {
			return
		}
		if len(config.Namespaces) == 0 {
			t.Fatal("the configuration has no namespace")
		}
		expected, err := json.Marshal(config)
		if err != nil {
			t.Fatal(err)
		}
		// JSON leaves some characters unescaped that YAML rejects.
		if bytes.ContainsFunc(expected, func(character rune) bool { return character > '~' }) {
			return
		}
		reparsed, err := Parse(expected)
		if err != nil {
			t.Fatalf("parsing %s: %v", expected, err)
		}
		if actual, _ := json.Marshal(reparsed); string(actual) != string(expected) {
			t.Fatalf("the configuration became %s, expected %s", actual, expected)
		}
	})
}
