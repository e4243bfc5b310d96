package convert

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/kinds"
	"github.com/berth-sh/berth/pkg/offline/yamledit"
)

const (
	// maxMebibytes is 1 TiB. A larger number of MiB is probably a number of bytes.
	maxMebibytes = 1 << 20

	nvidiaGPU       = "nvidia.com/gpu"
	nvidiaMIGPrefix = "nvidia.com/mig-"
)

// sourceKeyPattern matches the resource names, quota keys and annotations of other GPU schedulers and device plugins.
var sourceKeyPattern = regexp.MustCompile(`^((requests|limits)\.)?(` + strings.Join([]string{
	`nvidia\.com/(gpu(\.shared|mem.*|cores|-\d+gb)?$|mig-|priority$|(no)?use-gpu|numa-bind|vgpu-mode|container\.)`,
	`gpu\.intel\.com/(i915|xe|memory\.max|millicores|tiles)`,
	`hami\.io/.*-policy`,
	`gas-(same-gpu|allow|deny|allocate-)`,
	`gpu-(memory|fraction.*)$`,
	`kai\.scheduler/`,
	`volcano\.sh/v?gpu`,
	`koordinator\.sh/gpu`,
	`aliyun\.com/gpu`,
	`tensor-fusion\.ai/`,
}, "|") + `)`)

// requestParser translates the GPU request of one container to Berth limits. Its methods record notes and errors in the
// report, and return no limits after an error.
type requestParser struct {
	*podConverter
	ref              ContainerRef
	container        kinds.Container
	isFirstContainer bool
	// baseResources has the original limits and requests that the container inherits, if it is in a patch.
	baseResources *yaml.Node

	// vendor is the vendor of the requested cards.
	vendor v1alpha1.Vendor
	// consumedEntries are the resources and annotations that the limits replace.
	consumedEntries []*yamledit.Entry
}

// parseRequest returns the limits for the container, or nil if it requests no card or its request is invalid.
func (r *requestParser) parseRequest() []limit {
	var requests [][]limit
	for _, parse := range []func() []limit{r.parseKAIRequest, r.parseNVIDIARequest, r.parseMIGRequest, r.parseIntelRequest} {
		if limits := parse(); len(limits) > 0 {
			requests = append(requests, limits)
		}
	}
	if len(requests) == 0 {
		return nil
	}
	if len(requests) > 1 || r.hasOtherGPULimit() {
		r.addError(r.consumedEntries[0].Key.Line, "%s requests cards in more than one way; keep one", r.ref)
		return nil
	}
	return requests[0]
}

// hasOtherGPULimit reports whether the container has a limit that requests cards and that no parser has consumed.
func (r *requestParser) hasOtherGPULimit() bool {
	for key := range yamledit.Entries(yamledit.Find(r.container.Resources.Find(), "limits")) {
		isConsumed := slices.ContainsFunc(r.consumedEntries, func(consumed *yamledit.Entry) bool { return consumed.Key == key })
		isBerthRequest := strings.HasPrefix(key.Value, v1alpha1.Prefix) && key.Value != string(v1alpha1.ResourceWatts)
		if isBerthRequest || (sourceKeyPattern.MatchString(key.Value) && !isConsumed) {
			return true
		}
	}
	return false
}

// listSourceResources returns the amounts of the container's resources that belong to another system.
func (r *requestParser) listSourceResources() []*yaml.Node {
	var amounts []*yaml.Node
	for _, field := range []string{"limits", "requests"} {
		for key, value := range yamledit.Entries(yamledit.Find(r.container.Resources.Find(), field)) {
			if sourceKeyPattern.MatchString(key.Value) {
				amounts = append(amounts, value)
			}
		}
	}
	return amounts
}

func (r *requestParser) hasSourceResource() bool {
	return len(r.listSourceResources()) > 0
}

// hasPlaceholder reports whether an amount is a variable that a tool substitutes later, such as Flux or Argo Workflows.
func (r *requestParser) hasPlaceholder() bool {
	return slices.ContainsFunc(r.listSourceResources(), func(amount *yaml.Node) bool {
		return placeholderPattern.MatchString(amount.Value)
	})
}

// consumeEntry marks the named entry of mapping for removal, and returns it. The result is nil if there is no such entry.
func (r *requestParser) consumeEntry(mapping *yaml.Node, name string) *yamledit.Entry {
	found := yamledit.FindEntry(mapping, name)
	if found != nil {
		r.consumedEntries = append(r.consumedEntries, found)
	}
	return found
}

// consumeResource consumes a resource from both the limits and the requests. It returns the entry that is in effect,
// which may be inherited, or nil if there is none.
func (r *requestParser) consumeResource(name string) *yamledit.Entry {
	resources := r.container.Resources.Find()
	return ignoreNull(cmp.Or(
		r.consumeEntry(yamledit.Find(resources, "limits"), name),
		r.consumeEntry(yamledit.Find(resources, "requests"), name),
		yamledit.FindEntry(yamledit.Find(r.baseResources, "limits"), name),
	))
}

func (r *requestParser) consumeAnnotation(name string) *yamledit.Entry {
	return ignoreNull(r.consumeEntry(r.template.Annotations.Find(), name))
}

// ignoreNull returns nil for an entry with which a patch removes a key.
func ignoreNull(entry *yamledit.Entry) *yamledit.Entry {
	if entry == nil || yamledit.IsNull(entry.Value) {
		return nil
	}
	return entry
}

// noteDropped explains why a consumed entry has no equivalent. A nil entry is ignored.
func (r *requestParser) noteDropped(dropped *yamledit.Entry, reason string) {
	if dropped != nil {
		r.addNote(dropped.Key.Line, "%s: %.40s is dropped, since %s", dropped.Key.Value, dropped.Value.Value, reason)
	}
}

// parseInteger parses an integer from 0 to maxValue, and returns defaultValue if source is nil or invalid. description
// names the expected value in the error message.
func (r *requestParser) parseInteger(source *yamledit.Entry, maxValue, defaultValue int64, description string) int64 {
	if source == nil {
		return defaultValue
	}
	quantity, err := size.ParseQuantity(source.Value.Value)
	isInRange := quantity.Sign() >= 0 && quantity.CmpInt64(maxValue) <= 0
	if err != nil || quantity.Format == resource.BinarySI || !isInRange || quantity.MilliValue()%1000 != 0 {
		r.addError(source.Value.Line, "%s: %.40q is not %s; write a whole number up to %d, with no unit",
			source.Key.Value, source.Value.Value, description, maxValue)
		return defaultValue
	}
	return quantity.Value()
}

func (r *requestParser) parseCardCount(source *yamledit.Entry, defaultValue int64) int64 {
	return r.parseInteger(source, request.MaxCardRequests, defaultValue, "a number of cards")
}

func (r *requestParser) parsePercentage(source *yamledit.Entry) int64 {
	return r.parseInteger(source, 100, 0, "a percentage")
}

func (r *requestParser) parseMebibytes(source *yamledit.Entry) size.Bytes {
	return size.Bytes(r.parseInteger(source, maxMebibytes, 0, "a number of MiB")) * size.Mi
}

// parseSize parses a quantity of memory, and returns 0 if it is invalid.
func (r *requestParser) parseSize(source *yamledit.Entry) size.Bytes {
	quantity, err := size.ParseQuantity(source.Value.Value)
	vram := size.FromQuantity(&quantity)
	if err != nil || !isInSizeRange(vram) {
		r.addInvalidSizeError(source)
		return 0
	}
	return vram
}

func isInSizeRange(vram size.Bytes) bool {
	return vram >= size.Mi && vram < size.Max
}

func (r *requestParser) addInvalidSizeError(source *yamledit.Entry) {
	r.addError(source.Value.Line, "%s: %.40q is not a size; write one such as 4Gi", source.Key.Value, source.Value.Value)
}

// convertSharedSlots converts slotCount slots of a device plugin that shares cards. The slots need not be on different
// cards, so they become one budget.
func (r *requestParser) convertSharedSlots(source *yamledit.Entry, slotCount int64) []limit {
	if slotCount == 0 {
		return nil
	}
	if slotCount > 1 {
		r.addNote(source.Key.Line, "%d shared slots become one budget on one card; add %s to split it",
			slotCount, v1alpha1.ResourceCards)
	}
	return r.convertUnsizedRequest(source, 1, "")
}

// convertFraction converts a request for a fraction of each of cardCount cards. The fraction refers to the
// capacity for budgets, so that fractions which added up to one card still fit on one.
func (r *requestParser) convertFraction(source *yamledit.Entry, fraction float64, cardCount int64) []limit {
	capacity := r.cluster.CardCapacity()
	if capacity <= 0 {
		return r.convertUnsizedRequest(source, cardCount, " or --card-vram")
	}
	vramPerCard := max(size.Mi, size.Bytes(fraction*float64(capacity)).FloorMi())
	return newSharedVRAMLimits(vramPerCard*size.Bytes(cardCount), cardCount)
}

// convertUnsizedRequest converts a request whose size is not in the manifest. flagHint is added to the flags that the
// error message suggests.
func (r *requestParser) convertUnsizedRequest(source *yamledit.Entry, cardCount int64, flagHint string) []limit {
	if annotation := r.findDefaultVRAM(); annotation != nil {
		// The admission policies accept fewer forms of a quantity than parseSize does.
		vramPerCard, isValid := size.ParseAnnotation(annotation.Value.Value)
		if !isValid || !isInSizeRange(vramPerCard) {
			r.addInvalidSizeError(annotation)
			return nil
		}
		return newSharedVRAMLimits(vramPerCard*size.Bytes(cardCount), cardCount)
	}
	vram, budgetSource := r.cluster.LookupBudget(r.ref)
	if vram == 0 {
		r.addError(source.Key.Line, "%s has %s, which gives no size; give --vram %s/%s=SIZE%s, "+
			"or run it on a node with Berth's agent until it has a WorkingSet",
			r.ref, source.Key.Value, r.ref.Workload, r.ref.Name, flagHint)
		return nil
	}
	r.addNote(source.Key.Line, "%s gets %s, from %s", r.ref, vram.ExactString(), budgetSource)
	limits := newSharedVRAMLimits(vram, cardCount)
	if minimum := r.cluster.SlotMinimum(); minimum > 0 && minimum < vram {
		limits = append(limits, newSizeLimit(v1alpha1.ResourceVRAMMin, minimum))
	}
	return limits
}

// findDefaultVRAM returns the pod's annotation with the size on each card of a request that has none, or nil. An
// empty annotation gives no size, as at admission.
func (r *requestParser) findDefaultVRAM() *yamledit.Entry {
	annotation := ignoreNull(yamledit.FindEntry(r.template.Annotations.Find(), v1alpha1.AnnotationDefaultVRAM))
	if annotation == nil || (annotation.Value.Kind == yaml.ScalarNode && annotation.Value.Value == "") {
		return nil
	}
	return annotation
}
