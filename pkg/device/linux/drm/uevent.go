package drm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// kernelMulticastGroup is the netlink group of the uevents that the kernel sends.
	kernelMulticastGroup = 1
	maxUeventBytes       = 8192
)

// WedgedEvent is a uevent in which a driver reports that a device is wedged.
type WedgedEvent struct {
	// DevicePath is the sysfs path of the DRM device.
	DevicePath string
	// RecoveryMethods is the comma-separated list of methods that the driver recommends, such as "rebind,bus-reset".
	RecoveryMethods string
}

// IsForCard reports whether the event concerns the card at a PCI address.
func (e WedgedEvent) IsForCard(address string) bool {
	return strings.Contains(e.DevicePath, "/"+address+"/drm/")
}

// IsRecovered reports whether the driver has already recovered the device.
func (e WedgedEvent) IsRecovered() bool {
	return e.RecoveryMethods == "none"
}

// ParseWedgedEvent parses a uevent, which is a list of null-terminated KEY=value fields. The boolean result is false
// for any uevent other than a WedgedEvent.
func ParseWedgedEvent(uevent string) (WedgedEvent, bool) {
	fields := map[string]string{}
	for field := range strings.SplitSeq(uevent, "\x00") {
		key, value, _ := strings.Cut(field, "=")
		fields[key] = value
	}
	if fields["SUBSYSTEM"] != "drm" || fields["WEDGED"] == "" {
		return WedgedEvent{}, false
	}
	return WedgedEvent{DevicePath: fields["DEVPATH"], RecoveryMethods: fields["WEDGED"]}, true
}

// WatchWedgedEvents calls onEvent for each WedgedEvent until ctx is done. onOverflow is called when the kernel has
// dropped uevents because the socket buffer was full.
func WatchWedgedEvents(ctx context.Context, onEvent func(WedgedEvent), onOverflow func()) error {
	socket, err := openUeventSocket()
	if err != nil {
		return fmt.Errorf("listening for uevents: %w", err)
	}
	defer socket.Close() //nolint:errcheck // The socket is only read.
	// Closing the socket interrupts Read.
	stopAfterFunc := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer stopAfterFunc()

	buffer := make([]byte, maxUeventBytes)
	for {
		length, err := socket.Read(buffer)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, unix.ENOBUFS):
			onOverflow()
		case err != nil:
			return fmt.Errorf("reading a uevent: %w", err)
		default:
			if event, ok := ParseWedgedEvent(string(buffer[:length])); ok {
				onEvent(event)
			}
		}
	}
}

func openUeventSocket() (*os.File, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_KOBJECT_UEVENT)
	if err != nil {
		return nil, err
	}
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: kernelMulticastGroup}); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "uevents"), nil
}
