//go:build node

package worker

import (
	"net"
	"sync/atomic"
	"testing"

	. "github.com/berth-sh/berth/test/fixture"
)

// link is a TCP proxy on loopback that can be cut. Like a real network, it reports no error while it is cut: it drops
// all data, and a connection that has lost data never delivers any again.
type link struct {
	address string
	isCut   atomic.Bool
}

// startLink forwards connections to targetAddress until the test ends.
func startLink(t testing.TB, targetAddress string) *link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	RequireNoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	l := &link{address: listener.Addr().String()}
	go func() {
		for {
			clientConnection, err := listener.Accept()
			if err != nil {
				return
			}
			serverConnection, err := net.Dial("tcp", targetAddress)
			if err != nil {
				_ = clientConnection.Close()
				continue
			}
			hasLostData := &atomic.Bool{}
			go l.forward(clientConnection, serverConnection, hasLostData)
			go l.forward(serverConnection, clientConnection, hasLostData)
		}
	}()
	return l
}

func (l *link) forward(source, destination net.Conn, hasLostData *atomic.Bool) {
	defer source.Close() //nolint:errcheck // The connection has ended.
	buffer := make([]byte, 32<<10)
	for {
		length, err := source.Read(buffer)
		if l.isCut.Load() {
			hasLostData.Store(true)
		}
		if !hasLostData.Load() {
			_, _ = destination.Write(buffer[:length])
		}
		if err != nil {
			if !hasLostData.Load() {
				_ = destination.Close()
			}
			return
		}
	}
}
