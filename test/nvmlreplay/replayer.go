package nvmlreplay

import (
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// Replayer answers NVML calls from a recording. Equal calls get their replies in the recorded order, and the last reply
// is repeated. It is safe for concurrent use.
type Replayer struct {
	mu           sync.Mutex
	handles      handleTable
	repliesByKey map[string][]Call
	errs         []error
}

// NewReplayer returns a Replayer of calls.
func NewReplayer(calls []Call) *Replayer {
	replayer := &Replayer{handles: newHandleTable(), repliesByKey: map[string][]Call{}}
	for _, call := range calls {
		key := call.formatKey()
		replayer.repliesByKey[key] = append(replayer.repliesByKey[key], call)
	}
	return replayer
}

// Load returns the recorded library. It has the signature of nvidia.Options.LoadNVML.
func (r *Replayer) Load(string) nvml.Interface {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.getProxyLocked(libraryHandle, reflect.TypeFor[nvml.Interface]()).Interface().(nvml.Interface)
}

// Err describes the calls that the recording could not answer. Those calls returned nvml.ERROR_UNKNOWN.
func (r *Replayer) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return errors.Join(r.errs...)
}

func (r *Replayer) getProxyLocked(name string, handleType reflect.Type) reflect.Value {
	if _, exists := r.handles.proxiesByName[name]; !exists {
		handler := func(method string, signature reflect.Type, arguments []reflect.Value) []reflect.Value {
			return r.replay(Call{Handle: name, Method: method}, signature, arguments)
		}
		r.handles.add(name, newProxy(handleType, handler))
	}
	return r.handles.proxiesByName[name]
}

func (r *Replayer) replay(call Call, signature reflect.Type, arguments []reflect.Value) []reflect.Value {
	r.mu.Lock()
	defer r.mu.Unlock()
	call.Arguments = r.handles.encodeAll(arguments)
	key := call.formatKey()
	results, err := r.takeReplyLocked(key, signature, arguments)
	if err != nil {
		r.errs = append(r.errs, fmt.Errorf("replaying %s: %w", key, err))
		return newFailureResults(signature)
	}
	return results
}

// takeReplyLocked returns the next results for key, and writes to the arguments that the recorded call modified.
func (r *Replayer) takeReplyLocked(key string, signature reflect.Type, arguments []reflect.Value) ([]reflect.Value, error) {
	replies := r.repliesByKey[key]
	if len(replies) == 0 || len(replies[0].Results) != signature.NumOut() {
		return nil, errors.New("the recording has no reply")
	}
	if len(replies) > 1 {
		r.repliesByKey[key] = replies[1:]
	}

	for index, argument := range arguments {
		encoded, isModified := replies[0].ModifiedArguments[index]
		if !isModified {
			continue
		}
		modified, err := decode(encoded, argument.Type(), r.getProxyLocked)
		if err != nil {
			return nil, fmt.Errorf("decoding argument %d: %w", index, err)
		}
		if argument.Kind() == reflect.Slice {
			reflect.Copy(argument, modified)
		} else {
			argument.Elem().Set(modified.Elem())
		}
	}

	var results []reflect.Value
	for index, encoded := range replies[0].Results {
		result, err := decode(encoded, signature.Out(index), r.getProxyLocked)
		if err != nil {
			return nil, fmt.Errorf("decoding result %d: %w", index, err)
		}
		results = append(results, result)
	}
	return results, nil
}

// newFailureResults returns nvml.ERROR_UNKNOWN as the return code of signature, and zero values for its other results.
func newFailureResults(signature reflect.Type) []reflect.Value {
	var results []reflect.Value
	for resultType := range signature.Outs() {
		if resultType == reflect.TypeFor[nvml.Return]() {
			results = append(results, reflect.ValueOf(nvml.ERROR_UNKNOWN))
		} else {
			results = append(results, reflect.Zero(resultType))
		}
	}
	return results
}
