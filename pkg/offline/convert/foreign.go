package convert

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/manifesttree"
	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

// vendorResource matches the GPU resources of the vendors' device plugins. In a JSON pointer, ~1 is a slash.
const vendorResource = `(?:nvidia\.com(?:/|~1)(?:gpu(?:\.shared|mem[\w-]*|cores)?|mig-[\w.]+)|gpu\.intel\.com(?:/|~1)(?:i915|xe)|` +
	`(?:amd|intel)\.com(?:/|~1)gpu|(?:volcano\.sh|koordinator\.sh|aliyun\.com)(?:/|~1)v?gpu[\w-]*|habana\.ai(?:/|~1)gaudi)`

var (
	// acceleratorPattern matches the name of any accelerator, among the keys of limits and requests.
	acceleratorPattern = regexp.MustCompile(`(?i)gpu|nvidia|cuda|/(mig-|dri$|dri[-_.]|render)|dcu|mlu|ascend|gaudi|neuron|[/.][tn]pu`)
	// gpuCountKeyPattern matches the settings with which charts and operators request GPUs.
	gpuCountKeyPattern = regexp.MustCompile(`(?i)^(num|request)?[_-]?gpus?[_-]?(count|limit|number|request)?$`)

	convertibleKeyPattern = regexp.MustCompile(`^(nvidia\.com/(gpu(\.shared|mem.*)?$|mig-|container\..*\.gpu-memory\.)|` +
		`gpu\.intel\.com/(i915|xe)$|gpu-(memory|fraction)$)`)

	exactResourcePattern = regexp.MustCompile(`^` + vendorResource + `$`)
	// resourceListKeyPattern matches the keys whose value maps resources to amounts, such as extra_resource_limits.
	resourceListKeyPattern = regexp.MustCompile(`(?i)(limits|requests|resources|guarantees)$|^hard$`)
	// requestInTextPattern has one group in each alternative, which captures the name of the request.
	requestInTextPattern = regexp.MustCompile(strings.Join([]string{
		// A resource, followed by a number or a placeholder.
		`(` + vendorResource + `)\\?["']?\]?\s*[:=]\s*\\?["']?[0-9{$]`,
		// A resource that NVIDIA's device plugin was configured to rename. A name with a period is a node label.
		`(nvidia\.com/[\w-]+)\\?["']?\]?\s*[:=]\s*\\?["']?[0-9{$]`,
		// A quoted resource in source code, followed by an expression.
		`["'](` + vendorResource + `)["']\]?\s*[:=]\s*[A-Za-z_(]`,
		// A JSON pointer, or a path of Helm's --set.
		`(?:limits|requests)[/.]"?(` + vendorResource + `)`,
		// An annotation of KAI, or a property of Spark.
		`(?:^|[\s"'{])(gpu-memory|gpu-fraction|spark\.\w+\.resource\.gpu\.amount)["']?(?:\s*[:=]\s*["']?[0-9]|$)`,
	}, "|"))
	placeholderPattern = regexp.MustCompile(`\{\{|\$[{(]`)
)

// The causes of a request that remains, each with the next step.
const (
	hintRewrite   = ", or label the namespace berth.sh/rewrite-requests=true"
	hintText      = "it is inside text that convert cannot edit; write Berth's resource there" + hintRewrite
	hintTemplate  = "the file is a template or is not YAML; write Berth's resource there" + hintRewrite
	hintEncrypted = "an edit would invalidate the checksum of SOPS; decrypt the file, convert it, and encrypt it again"
	hintVariable  = "its amount is a variable; write berth.sh/gpu or berth.sh/vram with that variable" + hintRewrite
	hintQuota     = "a quota on Berth's resources has the key requests.berth.sh/vram or requests.berth.sh/gpu; add one"
	hintVendor    = "Berth manages only NVIDIA and Intel cards; if this is one of those, write berth.sh/vram or berth.sh/gpu"
	hintPosition  = "it is not in a container that convert knows; write berth.sh/gpu or berth.sh/vram there" + hintRewrite
	hintSetting   = "Berth has no such setting; use berth.sh/card-selector to choose cards, and remove it"
	hintGenerated = "a chart or an operator makes the request from it; set Berth's resource in the limits instead" + hintRewrite
	hintJSONPatch = "the patch's target was not found or its operation is not supported; " +
		"convert it in one command with its base, or edit it manually"
	hintRenamed = "convert does not know this resource; if it stands for cards, write berth.sh/gpu or berth.sh/vram"
	hintQueue   = "converted pods request Berth's resources; add berth.sh/gpu or berth.sh/vram to the queue"
	hintClaim   = "Berth does not serve DRA claims; if the claim is for a GPU, replace it with berth.sh/vram or berth.sh/gpu"
	hintVisible = "on Berth's nodes, a container gets no card from this variable alone; add a berth.sh/vram limit"
)

// FindForeignRequests returns each GPU request or setting of another system in file, with its cause and the next step.
func FindForeignRequests(file *manifesttree.File) []manifesttree.Diagnostic {
	finder := &foreignFinder{file: file}
	if file.IsUnparsable {
		finder.searchText(file.Text, 1, true, hintTemplate)
	}
	for _, document := range file.Documents {
		finder.searchDocument(document)
	}
	return finder.found
}

// ListConvertibleKeys returns the sorted resources and annotations of pod with which it requests cards in a way that
// RewriteTree converts.
func ListConvertibleKeys(pod *corev1.Pod) []string {
	keys := slices.Collect(maps.Keys(pod.Annotations))
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for name, amount := range container.Resources.Requests {
			if !amount.IsZero() {
				keys = append(keys, string(name))
			}
		}
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return !convertibleKeyPattern.MatchString(key) })
	slices.Sort(keys)
	return slices.Compact(keys)
}

// MayRequestCards reports whether node has one of Berth's limits, or a GPU request or setting of another system.
func MayRequestCards(node *yaml.Node) bool {
	finder := &foreignFinder{file: &manifesttree.File{}}
	finder.searchNode(&manifesttree.Document{Root: node}, node, "")
	isFound := len(finder.found) > 0
	yamledit.Visit(node, func(descendant *yaml.Node) {
		for name := range yamledit.Entries(yamledit.Find(descendant, "limits")) {
			isFound = isFound || strings.HasPrefix(name.Value, v1alpha1.Prefix)
		}
	})
	return isFound
}

type foreignFinder struct {
	file  *manifesttree.File
	found []manifesttree.Diagnostic
}

func (f *foreignFinder) add(line int, name, hint string) {
	f.found = append(f.found, *f.file.NewDiagnostic(line, "%.80s is not carried over, and is left unchanged: %s", name, hint))
}

func (f *foreignFinder) searchDocument(document *manifesttree.Document) {
	if document.Root == nil {
		return
	}
	if document.IsEncrypted {
		yamledit.Visit(document.Root, func(node *yaml.Node) {
			if exactResourcePattern.MatchString(node.Value) {
				f.add(node.Line, node.Value, hintEncrypted)
			}
		})
		return
	}
	f.searchNode(document, document.Root, "")
}

// searchNode searches node, which is the value of the key parentKey or an item of that value.
func (f *foreignFinder) searchNode(document *manifesttree.Document, node *yaml.Node, parentKey string) {
	if embedded := document.Embedded[node]; embedded != nil {
		f.searchDocument(embedded)
		return
	}
	if isAboutNodes(parentKey) {
		return
	}
	if node.Kind == yaml.ScalarNode {
		f.searchScalar(document, node, parentKey)
	}
	for _, item := range yamledit.Items(node) {
		f.searchNode(document, item, parentKey)
	}
	if name := yamledit.Find(node, "name"); parentKey == "parameters" && isGPUParameter(name, yamledit.Find(node, "value")) {
		f.add(name.Line, name.Value, hintGenerated)
	}
	if name := findVisibleDevicesRequest(node); name != nil {
		f.add(name.Line, name.Value, hintVisible)
	}
	for key, value := range yamledit.Entries(node) {
		// The resources of a Ray group are Ray's own, and are not requested from Kubernetes.
		if key.Value == "resources" && (parentKey == "headGroupSpec" || parentKey == "workerGroupSpecs") {
			continue
		}
		if hint := classifyEntry(key.Value, value, parentKey); hint != "" {
			f.add(key.Line, key.Value, hint)
		} else {
			f.searchNode(document, value, key.Value)
		}
	}
}

// isGPUParameter reports whether a parameter of Helm's --set, such as ollama.gpu.enabled, turns on a GPU setting.
func isGPUParameter(name, value *yaml.Node) bool {
	if name == nil || value == nil || !strings.Contains(name.Value, ".") {
		return false
	}
	keys := strings.Split(strings.TrimSuffix(name.Value, ".enabled"), ".")
	return gpuCountKeyPattern.MatchString(keys[len(keys)-1]) && isEnabled(value)
}

// isAboutNodes reports whether a field refers to labels or taints, which often have the names of resources.
func isAboutNodes(key string) bool {
	return slices.Contains([]string{
		"nodeSelector", "affinity", "tolerations", "taints", "nodeTaints", "nodeLabels", "matchLabels", "matchExpressions",
		"rayStartParams", "managedFields", "status", "openAPIV3Schema", "kubectl.kubernetes.io/last-applied-configuration",
	}, key)
}

// classifyEntry returns the hint for an entry that is a foreign request or setting, and "" for any other.
func classifyEntry(key string, value *yaml.Node, parentKey string) string {
	isAccelerator := value.Kind == yaml.ScalarNode && resourceListKeyPattern.MatchString(parentKey) &&
		acceleratorPattern.MatchString(key)
	isLabel := parentKey == "labels" || parentKey == "podLabels"
	switch {
	case strings.Contains(key, v1alpha1.Prefix):
		return ""
	case isLabel && (exactResourcePattern.MatchString(key) || gpuCountKeyPattern.MatchString(key)):
		return ""
	case isAccelerator && parentKey != "hard" && isDisabled(value) && !sourceKeyPattern.MatchString(key):
		return ""
	case key == "workerSpec" && parentKey == "predictor" && yamledit.IsMapping(value) && !MayRequestCards(value):
		// KServe adds nvidia.com/gpu to workers that request no card.
		return hintGenerated
	case key == "resourceClaims" && len(yamledit.Items(value)) > 0:
		return hintClaim
	case isAccelerator && parentKey == "hard":
		return hintQuota
	case isAccelerator || exactResourcePattern.MatchString(key):
		return classifyResource(key, value)
	case sourceKeyPattern.MatchString(key):
		return hintSetting
	case gpuCountKeyPattern.MatchString(key) && isEnabled(value):
		return hintGenerated
	case findRequestInText(key) != "" && !isDisabled(value):
		return hintGenerated
	default:
		return ""
	}
}

func classifyResource(name string, amount *yaml.Node) string {
	switch {
	case !strings.Contains(name, "/"):
		return hintGenerated
	case !strings.HasPrefix(name, "nvidia.com/") && !strings.HasPrefix(name, "gpu.intel.com/"):
		return hintVendor
	case placeholderPattern.MatchString(amount.Value):
		return hintVariable
	case !exactResourcePattern.MatchString(name) && !strings.HasPrefix(name, "gpu.intel.com/memory"):
		return hintRenamed
	default:
		return hintPosition
	}
}

// isEnabled reports whether a setting is true or a positive number, or has such a field that enables it or counts cards.
func isEnabled(value *yaml.Node) bool {
	text := value.Value
	if yamledit.IsMapping(value) {
		text = cmp.Or(yamledit.FindText(value, "enabled"), yamledit.FindText(value, "count"), yamledit.FindText(value, "number"))
	}
	return text == "true" || (text != "" && text[0] >= '1' && text[0] <= '9')
}

func isDisabled(value *yaml.Node) bool {
	return yamledit.IsNull(value) || (value.Kind == yaml.ScalarNode && slices.Contains([]string{"", "0", "false"}, value.Value))
}

func (f *foreignFinder) searchScalar(document *manifesttree.Document, scalar *yaml.Node, key string) {
	switch {
	case exactResourcePattern.MatchString(scalar.Value):
		if yamledit.FindText(document.Root, "kind") == "ClusterQueue" {
			f.add(scalar.Line, scalar.Value, hintQueue)
		} else if key != "key" {
			// The key "key" names a label or a taint.
			f.add(scalar.Line, scalar.Value, hintGenerated)
		}
	case key == "path":
		f.searchText(scalar.Value, scalar.Line, false, hintJSONPatch)
	case scalar.Style&yaml.LiteralStyle != 0:
		f.searchText(scalar.Value, scalar.Line+1, true, hintText)
	default:
		f.searchText(scalar.Value, scalar.Line, false, hintText)
	}
}

// searchText finds requests in text that starts at firstLine. hasOwnLines is true if each of its lines is one of the file.
func (f *foreignFinder) searchText(text string, firstLine int, hasOwnLines bool, hint string) {
	lineNumber := firstLine
	for line := range strings.Lines(text) {
		if name := findRequestInText(line); name != "" {
			f.add(lineNumber, name, hint)
		}
		if hasOwnLines {
			lineNumber++
		}
	}
}

// findRequestInText returns the name of the first request in a line of text, or "" if it has none or is a comment.
func findRequestInText(line string) string {
	// Most lines are rejected here, which is much faster than the pattern.
	keywords := []string{"gpu", "mig-", "gaudi", "nvidia"}
	if !slices.ContainsFunc(keywords, func(keyword string) bool { return strings.Contains(line, keyword) }) {
		return ""
	}
	// Helm's --set escapes the dots of a key.
	match := requestInTextPattern.FindStringSubmatch(strings.ReplaceAll(line, `\.`, "."))
	if match == nil || strings.HasPrefix(strings.TrimSpace(line), "#") {
		return ""
	}
	return strings.ReplaceAll(cmp.Or(match[1:]...), "~1", "/")
}
