package yamledit

import "go.yaml.in/yaml/v3"

// element is an entry of a mapping, or an item of a sequence, whose key is nil.
type element struct {
	key   *yaml.Node
	value *yaml.Node
}

// editKind is what happens to an element.
type editKind int

const (
	// editKeep retains the text of an element unchanged.
	editKeep editKind = iota
	// editUpdate retains an element, whose value may change.
	editUpdate
	// editReplace puts a new entry on the line of a removed one, which keeps that line's comments.
	editReplace
	editInsert
	editRemove
)

// edit is one step from the elements of a collection to the desired ones.
type edit struct {
	kind editKind
	// originalIndex is the index of the original element. It is unused for editInsert.
	originalIndex int
	// desired is unused for editKeep and editRemove.
	desired element
}

func listElements(collection *yaml.Node) []element {
	var elements []element
	for key, value := range Entries(collection) {
		elements = append(elements, element{key: key, value: value})
	}
	for _, item := range Items(collection) {
		elements = append(elements, element{value: item})
	}
	return elements
}

// listEdits returns one edit for each original and each new element, in the order of the resulting text.
func (p *patcher) listEdits(original, desired *yaml.Node) []edit {
	if original.Kind == yaml.SequenceNode {
		return p.listSequenceEdits(original.Content, desired.Content)
	}
	return p.listMappingEdits(original, desired)
}

// listSequenceEdits pairs items by their index, except that it pairs the unchanged items at the end with each other.
func (p *patcher) listSequenceEdits(original, desired []*yaml.Node) []edit {
	originalEnd := len(original)
	desiredEnd := len(desired)
	for originalEnd != desiredEnd && min(originalEnd, desiredEnd) > 0 && p.isUnchanged(original[originalEnd-1], desired[desiredEnd-1]) {
		originalEnd--
		desiredEnd--
	}

	var edits []edit
	for index := range max(originalEnd, desiredEnd) {
		switch {
		case index >= originalEnd:
			edits = append(edits, edit{kind: editInsert, desired: element{value: desired[index]}})
		case index >= desiredEnd:
			edits = append(edits, edit{kind: editRemove, originalIndex: index})
		default:
			edits = append(edits, edit{kind: editUpdate, originalIndex: index, desired: element{value: desired[index]}})
		}
	}
	for offset, item := range desired[desiredEnd:] {
		edits = append(edits, edit{kind: editUpdate, originalIndex: originalEnd + offset, desired: element{value: item}})
	}
	return edits
}

// listMappingEdits pairs entries by their key. A new entry follows the entry that precedes it in desired.
func (p *patcher) listMappingEdits(original, desired *yaml.Node) []edit {
	inherited := p.findInheritedEntries(original, desired)
	originalElements := listElements(original)
	originalIndexes := map[string]int{}
	for index, entry := range originalElements {
		originalIndexes[entry.key.Value] = index
	}

	const beforeFirstEntry = -1
	desiredByIndex := map[int]element{}
	newEntriesByPredecessor := map[int][]element{}
	predecessor := beforeFirstEntry
	for _, entry := range listElements(desired) {
		if index, exists := originalIndexes[entry.key.Value]; exists {
			desiredByIndex[index] = entry
			predecessor = index
		} else if !areEqual(entry.value, Find(inherited, entry.key.Value)) {
			newEntriesByPredecessor[predecessor] = append(newEntriesByPredecessor[predecessor], entry)
		}
	}

	var edits []edit
	pending := newEntriesByPredecessor[beforeFirstEntry]
	for index, entry := range originalElements {
		desiredEntry, isRetained := desiredByIndex[index]
		switch {
		case isRetained:
			edits = appendInsertions(edits, pending)
			edits = append(edits, edit{kind: editUpdate, originalIndex: index, desired: desiredEntry})
			pending = newEntriesByPredecessor[index]
		case isMergeKey(entry.key) && inherited != nil:
			edits = append(edits, edit{kind: editKeep, originalIndex: index})
		case len(pending) > 0:
			edits = append(edits, edit{kind: editReplace, originalIndex: index, desired: pending[0]})
			pending = pending[1:]
		default:
			edits = append(edits, edit{kind: editRemove, originalIndex: index})
		}
	}
	return appendInsertions(edits, pending)
}

func appendInsertions(edits []edit, newElements []element) []edit {
	for _, newElement := range newElements {
		edits = append(edits, edit{kind: editInsert, desired: newElement})
	}
	return edits
}

// findInheritedEntries returns a mapping of what the merge key of original provides. It returns nil if there is no
// merge key, or if the merge key must be removed because it provides a key that desired lacks.
func (p *patcher) findInheritedEntries(original, desired *yaml.Node) *yaml.Node {
	merge := findMergeEntry(original)
	if merge == nil {
		return nil
	}
	inherited := NewMapping()
	addMergedEntries(inherited, expandAliases(merge.Value, p.changedAnchors))
	if len(inherited.Content) == 0 {
		return nil
	}
	for key := range Entries(inherited) {
		if Find(desired, key.Value) == nil {
			return nil
		}
	}
	return inherited
}
