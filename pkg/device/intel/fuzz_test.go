package intel

import (
	"encoding/binary"
	"slices"
	"testing"
)

// FuzzMemoryRegions checks that a reply of either driver is rejected once it is truncated or extended.
func FuzzMemoryRegions(f *testing.F) {
	reply := make([]byte, xeReplyHeaderSize+regionRecordSize)
	binary.NativeEndian.PutUint32(reply, 1)
	binary.NativeEndian.PutUint16(reply[xeReplyHeaderSize:], memoryClassVRAM)
	f.Add(reply)
	f.Fuzz(func(t *testing.T, reply []byte) {
		for _, headerSize := range []int{xeReplyHeaderSize, i915ReplyHeaderSize} {
			if _, err := sumVRAMRegions(reply, headerSize); err != nil {
				continue
			}
			for _, changed := range [][]byte{reply[:len(reply)-1], slices.Concat(reply, make([]byte, regionRecordSize))} {
				if _, err := sumVRAMRegions(changed, headerSize); err == nil {
					t.Fatalf("a reply of %d bytes is also accepted with %d bytes", len(reply), len(changed))
				}
			}
		}
	})
}
