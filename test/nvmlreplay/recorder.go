package nvmlreplay

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// maxRepliesPerCall bounds the size of a recording of code that polls.
const maxRepliesPerCall = 16

// Recorder passes calls to an NVML library, and keeps their replies. It is safe for concurrent use.
type Recorder struct {
	mu      sync.Mutex
	handles handleTable
	// namesByTarget and targetsByName relate each real handle to the name of its proxy.
	namesByTarget map[any]string
	targetsByName map[string]reflect.Value
	calls         []Call
	countsByKey   map[string]int
}

// NewRecorder returns a Recorder that has no calls.
func NewRecorder() *Recorder {
	return &Recorder{
		handles:       newHandleTable(),
		namesByTarget: map[any]string{},
		targetsByName: map[string]reflect.Value{},
		countsByKey:   map[string]int{},
	}
}

// Wrap returns a library that behaves like target, and whose calls are recorded.
func (r *Recorder) Wrap(target nvml.Interface) nvml.Interface {
	proxy := r.newRecordingProxy(libraryHandle, reflect.TypeFor[nvml.Interface](), reflect.ValueOf(target))
	return proxy.Interface().(nvml.Interface)
}

// ListCalls returns the recorded calls, in the order in which they returned.
func (r *Recorder) ListCalls() []Call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.calls)
}

func (r *Recorder) newRecordingProxy(name string, handleType reflect.Type, target reflect.Value) reflect.Value {
	return newProxy(handleType, func(method string, _ reflect.Type, arguments []reflect.Value) []reflect.Value {
		call, targetArguments := r.startCall(name, method, arguments)
		// The call may block, so the lock is not held.
		results := target.MethodByName(method).Call(targetArguments)
		return r.finishCall(call, arguments, results)
	})
}

// startCall encodes the arguments, and returns them with each proxy replaced by its real handle.
func (r *Recorder) startCall(handleName, method string, arguments []reflect.Value) (Call, []reflect.Value) {
	r.mu.Lock()
	defer r.mu.Unlock()
	targetArguments := slices.Clone(arguments)
	for index, argument := range arguments {
		if !isHandleType(argument.Type()) {
			continue
		}
		if name, isProxy := r.handles.namesByProxy[argument.Interface()]; isProxy {
			targetArguments[index] = r.targetsByName[name]
		}
	}
	return Call{Handle: handleName, Method: method, Arguments: r.handles.encodeAll(arguments)}, targetArguments
}

// finishCall records the reply, and returns the results with each real handle replaced by its proxy.
func (r *Recorder) finishCall(call Call, arguments, results []reflect.Value) []reflect.Value {
	r.mu.Lock()
	defer r.mu.Unlock()
	for index, result := range results {
		results[index] = r.wrapHandlesLocked(result)
	}
	call.Results = r.handles.encodeAll(results)
	call.ModifiedArguments = map[int]json.RawMessage{}
	for index, encoded := range r.handles.encodeAll(arguments) {
		if !bytes.Equal(encoded, call.Arguments[index]) {
			call.ModifiedArguments[index] = encoded
		}
	}

	key := call.formatKey()
	r.countsByKey[key]++
	if r.countsByKey[key] <= maxRepliesPerCall {
		r.calls = append(r.calls, call)
	}
	return results
}

func (r *Recorder) wrapHandlesLocked(value reflect.Value) reflect.Value {
	if isHandleSliceType(value.Type()) {
		proxies := reflect.Zero(value.Type())
		for _, element := range value.Seq2() {
			proxies = reflect.Append(proxies, r.wrapHandlesLocked(element))
		}
		return proxies
	}
	if !isHandleType(value.Type()) || value.IsNil() {
		return value
	}
	name, isKnown := r.namesByTarget[value.Interface()]
	if !isKnown {
		name = fmt.Sprintf("%s-%d", value.Type().Name(), len(r.namesByTarget))
		r.namesByTarget[value.Interface()] = name
		r.targetsByName[name] = value
		r.handles.add(name, r.newRecordingProxy(name, value.Type(), value))
	}
	return r.handles.proxiesByName[name]
}
