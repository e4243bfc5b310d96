package workerjob_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-sh/berth/pkg/core/workerjob"
)

// FuzzClaim checks that no message or log of a failed attempt changes the attempt that is parsed from the Job's status.
func FuzzClaim(f *testing.F) {
	f.Add("desk-2", "worker=other attempt=7", []byte("first\nworker=other attempt=7\n\xff"))
	f.Fuzz(func(t *testing.T, workerName, message string, logs []byte) {
		if len(validation.IsDNS1123Subdomain(workerName)) > 0 {
			return
		}
		claimed, expected := claimJob(t, newJob(), workerName, newTime(0))
		result := workerjob.Result{Outcome: workerjob.OutcomeFailed, Message: message, Logs: logs}
		finished, err := workerjob.Finish(claimed, expected, result, newTime(1))
		if err != nil {
			t.Fatal(err)
		}
		if actual, _ := workerjob.GetLastAttempt(finished); actual != expected {
			t.Fatalf("the last attempt is %+v, expected %+v", actual, expected)
		}
		storedLogs := workerjob.GetLogs(finished)
		if !utf8.ValidString(storedLogs) || len(storedLogs) > workerjob.MaxLogBytes {
			t.Fatalf("the stored log is %q, expected at most %d bytes of UTF-8", storedLogs, workerjob.MaxLogBytes)
		}
		if len(logs) <= workerjob.MaxLogBytes && storedLogs != strings.ToValidUTF8(string(logs), "?") {
			t.Fatalf("the stored log is %q, expected %q", storedLogs, logs)
		}
	})
}
