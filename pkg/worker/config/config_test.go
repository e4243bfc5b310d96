package config

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	. "github.com/berth-sh/berth/test/fixture"
)

func TestParseRejectsInvalidFiles(t *testing.T) {
	const valid = "namespaces: [lab]\n"
	testCases := map[string]struct{ content, expected string }{
		"empty file":          {"", "namespaces: Required value"},
		"misspelled key":      {valid + "hour: []", `unknown field "hour"`},
		"repeated key":        {valid + valid, `"namespaces" already set`},
		"wildcard namespace":  {`namespaces: ["*"]`, "namespaces[0]: Invalid value"},
		"relative directory":  {valid + "volumes: [{name: data, path: data}]", "volumes[0].path"},
		"root directory":      {valid + "volumes: [{name: data, path: /srv/..}]", "other than /"},
		"repeated volume":     {valid + "volumes: [{name: data, path: /a}, {name: data, path: /b}]", "volumes[1].name: Duplicate"},
		"nested volume":       {valid + "volumes: [{name: all, path: /a/}, {name: data, path: /a/b}]", `contains the volume "data"`},
		"mounted kubeconfig":  {valid + "volumes: [{name: data, path: /etc, readOnly: true}]", "must not contain /etc/berth/worker.kubeconfig"},
		"mounted socket":      {valid + "volumes: [{name: data, path: /var/run}]", "must not contain /var/run/docker.sock"},
		"mounted state":       {valid + "volumes: [{name: data, path: /var/lib/berth-worker}]", "must not contain /var/lib/berth-worker/"},
		"remote engine":       {valid + "engine: tcp://192.0.2.1:2375", "must be a local socket"},
		"headroom in bytes":   {valid + "desktopHeadroom: 2", "must be at least 256Mi"},
		"absurd headroom":     {valid + `desktopHeadroom: "1e-999999999"`, "desktopHeadroom: invalid value"},
		"short Lease":         {valid + "leaseDuration: 1s", "leaseDuration"},
		"negative delay":      {valid + "resumeDelay: -1s", "resumeDelay"},
		"unknown day":         {valid + `hours: [{days: [Monday], from: "01:00", to: "02:00"}]`, "hours[0].days[0]"},
		"time out of range":   {valid + `hours: [{from: "01:00", to: "24:00"}]`, "hours[0].to"},
		"missing time":        {valid + `hours: [{to: "02:00"}]`, "hours[0].from"},
		"invalid label":       {valid + "labels: {room: a b}", "labels: Invalid value"},
		"relative kubeconfig": {valid + "kubeconfig: config", "kubeconfig: Invalid value"},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			_, err := Parse([]byte(tc.content))
			RequireNoError(t, CheckErrorContains(err, tc.expected))
		})
	}
}

func TestParseAcceptsVolumeInsideReadOnlyVolume(t *testing.T) {
	_, err := Parse([]byte(`
namespaces: [lab]
volumes:
- {name: all, path: /srv, readOnly: true}
- {name: output, path: /srv/out}
- {name: alias, path: /srv/out/}
- {name: sibling, path: /srv/output}
`))
	RequireNoError(t, err)
}

func TestParseReadsShippedExampleInEveryEncoding(t *testing.T) {
	content, err := os.ReadFile("../../../manifests/worker/worker.yaml")
	RequireNoError(t, err)
	uncommented := strings.NewReplacer("# - ", "- ", "# volumes:", "volumes:", "# hours:", "hours:").Replace(string(content))
	expected, err := Parse([]byte(uncommented))
	RequireNoError(t, err)
	RequireNoError(t, CheckValue("volume count", len(expected.Volumes), 2), CheckValue("window count", len(expected.Hours), 2))

	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(uncommented)
	RequireNoError(t, err)
	for name, variant := range map[string]string{
		"BOM":            "\ufeff" + uncommented,
		"CRLF":           strings.ReplaceAll(uncommented, "\n", "\r\n"),
		"UTF-16":         utf16,
		"unquoted times": strings.ReplaceAll(uncommented, `"`, ""),
	} {
		actual, err := Parse([]byte(variant))
		RequireNoError(t, err)
		if diff := cmp.Diff(expected, actual); diff != "" {
			t.Errorf("unexpected configuration with %s (-expected +actual):\n%s", name, diff)
		}
	}
}

func TestScheduleIncludes(t *testing.T) {
	office := Schedule{{Days: []string{"Mon"}, From: "9:00", To: "17:00"}}
	night := Schedule{{Days: []string{"Sat"}, From: "22:00", To: "07:00"}}
	sunday := Schedule{{Days: []string{"Sun"}, From: "00:00", To: "00:00"}}
	// 2 January 2027 is a Saturday.
	testCases := map[string]struct {
		schedule Schedule
		time     string
		expected bool
	}{
		"no hours":                      {nil, "02 12:00", true},
		"first minute":                  {office, "04 09:00", true},
		"end is excluded":               {office, "04 17:00", false},
		"other day":                     {office, "05 12:00", false},
		"before midnight":               {night, "02 23:59", true},
		"morning after the listed day":  {night, "03 06:59", true},
		"morning of the listed day":     {night, "02 06:59", false},
		"evening after the listed day":  {night, "03 22:00", false},
		"whole day":                     {sunday, "03 23:59", true},
		"midnight after the whole day":  {sunday, "04 00:00", false},
		"second window of the schedule": {Schedule{office[0], night[0]}, "02 22:00", true},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			now, err := time.ParseInLocation("2006-01-02 15:04", "2027-01-"+tc.time, time.FixedZone("", 13*3600))
			RequireNoError(t, err, CheckValue("Includes()", tc.schedule.Includes(now), tc.expected))
		})
	}
}
