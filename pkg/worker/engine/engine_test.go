package engine

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	. "github.com/berth-sh/berth/test/fixture"
)

func TestDescribeDetectsCDISupport(t *testing.T) {
	testCases := []struct {
		component, version string
		expected           Description
	}{
		{"Podman Engine", "4.3.1", Description{Name: "Podman 4.3.1"}},
		{"Podman Engine", "5.4.2", Description{Name: "Podman 5.4.2", InjectsCDI: true}},
		{"Engine", "26.1.5+dfsg1", Description{Name: "Docker 26.1.5+dfsg1"}},
		{"Engine", "28.2.0", Description{Name: "Docker 28.2.0", InjectsCDI: true}},
	}
	for _, tc := range testCases {
		t.Run(tc.expected.Name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(writer http.ResponseWriter, _ *http.Request) {
				_, _ = fmt.Fprintf(writer, `{"Version": %q, "Components": [{"Name": %q}]}`, tc.version, tc.component)
			}))
			defer server.Close()
			containerEngine, err := New(strings.Replace(server.URL, "http", "tcp", 1))
			RequireNoError(t, err)
			actual, err := containerEngine.Describe(t.Context())
			RequireNoError(t, err, CheckValue("description", actual, tc.expected))
		})
	}
}

func TestReadLogTailKeepsEndOfLongLine(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(writer http.ResponseWriter, _ *http.Request) {
		const standardOutput = 1
		for step := range 20_000 {
			text := fmt.Sprintf("\rstep %d", step)
			header := binary.BigEndian.AppendUint32([]byte{standardOutput, 0, 0, 0}, uint32(len(text)))
			_, _ = writer.Write(append(header, text...))
		}
	}))
	defer server.Close()
	containerEngine, err := New(strings.Replace(server.URL, "http", "tcp", 1))
	RequireNoError(t, err)
	tail, err := containerEngine.ReadLogTail(t.Context(), "container")
	RequireNoError(t, err, CheckValue("length", len(tail), maxLogTailBytes), CheckContains(string(tail), "step 19999"))
}

func TestCDIDevicesBecomeDeviceRequest(t *testing.T) {
	spec := ContainerSpec{CDIDevices: []string{"berth.sh/nvidia=a"}}
	request := spec.buildCreateOptions().HostConfig.DeviceRequests[0]
	RequireNoError(t, CheckValue("request", fmt.Sprintf("%s %v", request.Driver, request.DeviceIDs), "cdi [berth.sh/nvidia=a]"))
}
