package request

import (
	"fmt"
	"slices"
	"strconv"
)

// Signature is equal for requests that fit the same nodes at the same cost. It is opaque, and is never stored.
type Signature string

// Signature returns the signature of the request.
func (r *Request) Signature() Signature {
	return r.signature
}

// computeSignature encodes every field that affects placement. It runs for every pod, so it appends to one buffer
// instead of formatting the fields.
func (r *Request) computeSignature() Signature {
	var buffer []byte
	cardRequests := r.ListCardRequests()
	for _, cardRequest := range cardRequests {
		// Which requests belong to the same container affects placement, but the container's name does not.
		containerIndex := slices.IndexFunc(cardRequests, func(other CardRequest) bool {
			return other.Container == cardRequest.Container
		})
		buffer = appendIntegers(buffer,
			int64(containerIndex),
			int64(cardRequest.Kind),
			int64(cardRequest.VRAM),
			int64(cardRequest.BurstLimit),
			int64(cardRequest.Lifetime.Order),
			int64(cardRequest.SMCount),
			int64(cardRequest.Watts),
		)
		buffer = append(buffer, cardRequest.Profile+" "+string(cardRequest.Lifetime.Role)+";"...)
	}
	buffer = appendIntegers(buffer, int64(r.MemoryRequest), int64(r.HostResources.Memory), r.HostResources.MilliCPU)
	buffer = append(buffer, byte(r.Interconnect))
	buffer = strconv.AppendBool(buffer, r.SameCard)
	buffer = strconv.AppendBool(buffer, r.Flags.DeadlineBound)
	buffer = strconv.AppendBool(buffer, r.Flags.MemoryBound)
	buffer = append(buffer, r.ExcludedWorkload+";"...)
	if r.Quota != nil {
		// Free is appended again as an integer, because size.Bytes is rounded when it is formatted.
		buffer = fmt.Append(buffer, *r.Quota, int64(r.Quota.Free))
	}
	if r.Selector != nil {
		buffer = append(buffer, r.Selector.String()...)
	}
	if r.Preference != nil {
		// No selector contains a semicolon.
		buffer = append(buffer, ";"+r.Preference.String()...)
	}
	return Signature(buffer)
}

func appendIntegers(buffer []byte, values ...int64) []byte {
	const base = 36 // The largest base that strconv supports gives the shortest text.
	for _, value := range values {
		buffer = strconv.AppendInt(buffer, value, base)
		buffer = append(buffer, ' ')
	}
	return buffer
}
