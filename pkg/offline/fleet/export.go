package fleet

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// exportedNode is a nodeEntry as Export writes it.
type exportedNode struct {
	Name   string            `yaml:"name"`
	Count  int               `yaml:"count,omitempty"`
	CPU    string            `yaml:"cpu,omitempty"`
	Memory string            `yaml:"memory,omitempty"`
	Labels map[string]string `yaml:"labels,omitempty"`
	Taints []taintEntry      `yaml:"taints,omitempty"`
	Cards  []exportedCard    `yaml:"cards,omitempty"`
}

// exportedCard is a cardEntry as Export writes it.
type exportedCard struct {
	Model         string          `yaml:"model"`
	Count         int             `yaml:"count,omitempty"`
	MIG           bool            `yaml:"mig,omitempty"`
	Vendor        v1alpha1.Vendor `yaml:"vendor,omitempty"`
	VRAM          string          `yaml:"vram,omitempty"`
	LinkGroupSize int             `yaml:"linkGroupSize,omitempty"`
}

// indexSuffixPattern matches the suffix that a fleet file adds to the name of an entry.
var indexSuffixPattern = regexp.MustCompile(`-+\d+$`)

// Export writes nodes and their cards as a fleet file, with one entry for the nodes that differ only in their names.
// The warnings say what the file cannot express.
func Export(writer io.Writer, nodes []corev1.Node, cards []v1alpha1.GPUCard) (warnings []string, err error) {
	if len(nodes) == 0 {
		return nil, errors.New("the cluster has no nodes to export")
	}
	cardsByNode := map[string][]*v1alpha1.GPUCard{}
	for index := range cards {
		cardsByNode[cards[index].Spec.NodeName] = append(cardsByNode[cards[index].Spec.NodeName], &cards[index])
	}
	converter := cardConverter{models: newBuiltInModels(), warnings: sets.New[string]()}

	var entries []*exportedNode
	entriesByKey := map[string]*exportedNode{}
	hostnames := map[*exportedNode]string{}
	usedNames := sets.New[string]()
	for _, node := range slices.SortedFunc(slices.Values(nodes), func(a, b corev1.Node) int { return cmp.Compare(a.Name, b.Name) }) {
		entry := newExportedNode(&node, converter.convertCards(cardsByNode[node.Name]))
		key, err := json.Marshal(entry, json.Deterministic(true))
		if err != nil {
			return nil, fmt.Errorf("encoding node %s: %w", node.Name, err)
		}
		if existing := entriesByKey[string(key)]; existing != nil {
			existing.Count++
			continue
		}
		entry.Name = chooseEntryName(node.Name, usedNames)
		entriesByKey[string(key)] = entry
		hostnames[entry] = node.Labels[corev1.LabelHostname]
		entries = append(entries, entry)
	}
	for _, entry := range entries {
		if entry.Count > 1 {
			continue
		}
		entry.Count = 0
		// A single node keeps its hostname label, which pods may select.
		if hostname := hostnames[entry]; hostname != "" && hostname != entry.Name+"-0" {
			entry.Labels[corev1.LabelHostname] = hostname
		}
	}

	encoder := yaml.NewEncoder(writer)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(map[string][]*exportedNode{"nodes": entries}); err != nil {
		return nil, fmt.Errorf("writing the fleet file: %w", err)
	}
	return sets.List(converter.warnings), encoder.Close()
}

// newExportedNode returns the entry of one node, without its name and its hostname label.
func newExportedNode(node *corev1.Node, cards []exportedCard) *exportedNode {
	entry := &exportedNode{Count: 1, Labels: map[string]string{}, Cards: cards}
	if cpu := node.Status.Allocatable.Cpu(); cpu.Sign() > 0 {
		entry.CPU = cpu.String()
	}
	// Kubelets report the memory of identical machines with differences of a few kibibytes.
	if memory := size.FromQuantity(node.Status.Allocatable.Memory()) / size.Mi * size.Mi; memory > 0 {
		entry.Memory = memory.ExactString()
	}
	maps.Copy(entry.Labels, node.Labels)
	delete(entry.Labels, corev1.LabelHostname)
	delete(entry.Labels, v1alpha1.LabelCardsSeen)
	for _, taint := range node.Spec.Taints {
		if !isTemporaryTaint(taint.Key) {
			entry.Taints = append(entry.Taints, taintEntry{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	return entry
}

// isTemporaryTaint reports whether a taint reflects the state of a node, such as a cordon or a removal, rather than its
// configuration.
func isTemporaryTaint(key string) bool {
	keys := []string{
		"ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler", "karpenter.sh/disrupted", v1alpha1.TaintScaleDown,
	}
	return strings.HasPrefix(key, "node.kubernetes.io/") || slices.Contains(keys, key)
}

// chooseEntryName returns a name that is not in usedNames, and adds it to them. For the node dgx-0 that is dgx, so that
// the node keeps its name.
func chooseEntryName(nodeName string, usedNames sets.Set[string]) string {
	name := indexSuffixPattern.ReplaceAllString(nodeName, "")
	if usedNames.Has(name) {
		name = nodeName
	}
	for number := 2; usedNames.Has(name); number++ {
		name = fmt.Sprintf("%s-%d", nodeName, number)
	}
	usedNames.Insert(name)
	return name
}
