package nriruntime

import (
	"context"
	"net"
	"os"
	"testing"

	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/berth-sh/berth/test/fakehost"
)

// criServer is a CRI runtime service that only records requests to stop a container.
type criServer struct {
	cri.UnimplementedRuntimeServiceServer
	stoppedIDs chan string
}

func (s *criServer) StopContainer(_ context.Context, request *cri.StopContainerRequest) (*cri.StopContainerResponse, error) {
	s.stoppedIDs <- request.ContainerId
	return &cri.StopContainerResponse{}, nil
}

// StartCRIServer serves CRI on containerd's socket under the root of host, until the test ends. The returned channel
// receives the ID of each container that the agent stops.
func StartCRIServer(t testing.TB, host *fakehost.Host) <-chan string {
	t.Helper()
	if err := os.MkdirAll(host.Path("run/containerd"), 0o755); err != nil {
		t.Fatalf("creating the directory of the CRI socket: %v", err)
	}
	listener, err := net.Listen("unix", host.Path("run/containerd/containerd.sock"))
	if err != nil {
		t.Fatalf("listening on the CRI socket: %v", err)
	}
	service := &criServer{stoppedIDs: make(chan string, 16)}
	server := grpc.NewServer()
	cri.RegisterRuntimeServiceServer(server, service)
	go server.Serve(listener) //nolint:errcheck // Serve returns when the server is stopped.
	t.Cleanup(server.Stop)
	return service.stoppedIDs
}
