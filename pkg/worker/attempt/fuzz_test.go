package attempt

import (
	"testing"
)

// FuzzParseRecord checks that an accepted label has a grant for its own Job, and is unchanged when it is written again.
func FuzzParseRecord(f *testing.F) {
	f.Add(`{"namespace":"lab","job":"a","jobUID":"u","attempt":1,"createdAt":"2027-01-08T09:30:30Z",` +
		`"grant":{"podUID":"u_b","grants":[{"container":"main","card":"c","vram":1048576}]}}`)
	f.Fuzz(func(t *testing.T, label string) {
		record, err := ParseRecord(map[string]string{labelRecord: label})
		if err != nil {
			return
		}
		if pod := record.Pod(); len(pod.Record.Grants) == 0 || GetJobUID(pod.Record.PodUID) != record.JobUID {
			t.Fatalf("the record %+v has no grant for its Job", record)
		}
		expected, err := record.buildLabels("worker")
		if err != nil {
			return
		}
		reparsed, err := ParseRecord(expected)
		if err != nil {
			t.Fatalf("parsing %v: %v", expected, err)
		}
		if actual, _ := reparsed.buildLabels("worker"); actual[labelRecord] != expected[labelRecord] {
			t.Fatalf("the label became %s, expected %s", actual[labelRecord], expected[labelRecord])
		}
	})
}
