package nvidia

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-sh/berth/pkg/core/size"
)

// FuzzNvmapClients checks that the name of a process, which the process chooses, cannot change any client's PID or size,
// and that a truncated table is an error.
func FuzzNvmapClients(f *testing.F) {
	f.Add("python3", uint16(1))
	f.Add("\ntotal 0K\n", uint16(60))
	f.Fuzz(func(t *testing.T, processName string, removedByteCount uint16) {
		const maxNameLength = 15
		processName = processName[:min(len(processName), maxNameLength)]
		// The kernel pads by bytes, and fmt would pad by characters.
		paddedName := strings.Repeat(" ", 18-len(processName)) + processName
		table := "CLIENT PROCESS PID SIZE\n" +
			fmt.Sprintf("%-18s %s %8d %10dK\n", "user", paddedName, 7, 1024) +
			fmt.Sprintf("%-18s %18s %8d %10dK\n", "user", "other", 8, 2048) +
			fmt.Sprintf("%-18s %18s %8s %10dK\n", "total", "", "", 3072)

		actual, err := parseNvmapClients(table)
		if expected := []nvmapClient{{pid: 7, vram: size.Mi}, {pid: 8, vram: 2 * size.Mi}}; err != nil || !slices.Equal(actual, expected) {
			t.Fatalf("the clients are %v, expected %v: %v", actual, expected, err)
		}
		truncated := table[:len(table)-1-int(removedByteCount)%len(table)]
		if clients, err := parseNvmapClients(truncated); err == nil {
			t.Fatalf("the truncated table %q has the clients %v, expected an error", truncated, clients)
		}
	})
}

// FuzzModelName checks that every product name gives a valid label value.
func FuzzModelName(f *testing.F) {
	f.Add("NVIDIA A100-SXM4-40GB")
	f.Add("NVIDIA Jetson Orin Nano Engineering Reference Developer Kit Super\x00")
	f.Fuzz(func(t *testing.T, productName string) {
		model := toModelName(productName)
		if problems := validation.IsDNS1123Label(model); len(problems) > 0 {
			t.Fatalf("the model of %q is %q: %v", productName, model, problems)
		}
	})
}

// FuzzRegionAddress checks that both formats of a dmem region's name give the address of the card.
func FuzzRegionAddress(f *testing.F) {
	f.Add(uint32(0), uint8(0xaf), uint8(0))
	f.Fuzz(func(t *testing.T, domain uint32, bus, slot uint8) {
		expected := fmt.Sprintf("%04x:%02x:%02x.0", domain, bus, slot)
		for _, format := range []string{"nvidia/%04x:%02x:%02x/vidmem", "nvidia/%08X:%02X:%02X.0/vidmem"} {
			name := fmt.Sprintf(format, domain, bus, slot)
			if actual := parseRegionAddress(name); actual != expected {
				t.Fatalf("the address of %s is %q, expected %q", name, actual, expected)
			}
		}
	})
}
