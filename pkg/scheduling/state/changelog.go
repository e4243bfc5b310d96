package state

import (
	"slices"
)

// ChangeCursor is a position in the sequence of the changes to a Cluster's nodes. The zero value precedes all changes.
type ChangeCursor uint64

// changeLog has the node index of each recently rebuilt snapshot, oldest first.
type changeLog struct {
	// start is the position of nodeIndexes[0].
	start       ChangeCursor
	nodeIndexes []int
}

// add appends nodeIndex. It first drops all entries if there are nodeCount or more, because a reader that is so far
// behind can read every node at the same cost.
func (l *changeLog) add(nodeIndex, nodeCount int) {
	if len(l.nodeIndexes) >= nodeCount {
		l.start = l.getEnd()
		l.nodeIndexes = l.nodeIndexes[:0]
	}
	l.nodeIndexes = append(l.nodeIndexes, nodeIndex)
}

func (l *changeLog) getEnd() ChangeCursor {
	return l.start + ChangeCursor(len(l.nodeIndexes))
}

// ReadNodeChanges returns, in ascending order, the indexes in Nodes of the snapshots that have been added or replaced
// since cursor, and advances cursor. The result may also have unchanged nodes. A removal only shortens Nodes, or
// replaces the removed node by the last one.
func (c *Cluster) ReadNodeChanges(cursor *ChangeCursor) []int {
	nodeCount := len(c.Nodes())
	oldCursor := *cursor
	*cursor = c.changes.getEnd()
	if oldCursor < c.changes.start {
		allIndexes := make([]int, nodeCount)
		for index := range allIndexes {
			allIndexes[index] = index
		}
		return allIndexes
	}
	nodeIndexes := slices.Clone(c.changes.nodeIndexes[oldCursor-c.changes.start:])
	nodeIndexes = slices.DeleteFunc(nodeIndexes, func(nodeIndex int) bool { return nodeIndex >= nodeCount })
	slices.Sort(nodeIndexes)
	return slices.Compact(nodeIndexes)
}
