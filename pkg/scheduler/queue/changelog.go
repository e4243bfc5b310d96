package queue

import "slices"

// quotaChange is the entry of a changeLog for a change to quotas. No node has this name.
const quotaChange = ""

// changeLog lists the changes that a waiting pod may yet be requeued for. Changes have consecutive serial numbers.
type changeLog struct {
	// firstSerial is the serial number of entries[0].
	firstSerial int
	// entries contains the name of each changed node, or quotaChange.
	entries []string
}

// nextSerial returns the serial number that the next change will have.
func (l *changeLog) nextSerial() int {
	return l.firstSerial + len(l.entries)
}

func (l *changeLog) getEntry(serial int) string {
	return l.entries[serial-l.firstSerial]
}

// deleteBefore deletes the changes whose serial number is below serial.
func (l *changeLog) deleteBefore(serial int) {
	l.entries = slices.Delete(l.entries, 0, serial-l.firstSerial)
	l.firstSerial = serial
}
