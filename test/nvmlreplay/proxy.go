// Package nvmlreplay records the replies of an NVML library, and replays them without a GPU. It covers every NVML
// function, so a recording stays complete when the driver code starts to call another one.
package nvmlreplay

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"
)

// libraryHandle is the Call.Handle of the functions that belong to no device.
const libraryHandle = "Library"

// Call is one NVML call and its reply. A handle is encoded as its name, and an error as its message.
type Call struct {
	// Handle names the receiver, as in "Device-1".
	Handle    string            `json:"handle"`
	Method    string            `json:"method"`
	Arguments []json.RawMessage `json:"arguments,omitempty"`
	// ModifiedArguments has the new value of each argument that the call wrote to, by its index.
	ModifiedArguments map[int]json.RawMessage `json:"modifiedArguments,omitempty"`
	Results           []json.RawMessage       `json:"results"`
}

// formatKey returns a string that is equal for calls of the same method on the same handle with the same arguments.
func (c *Call) formatKey() string {
	// Marshal compacts the arguments, which may have been indented in a file. They are valid JSON, so it cannot fail.
	arguments, _ := json.Marshal(append([]json.RawMessage{}, c.Arguments...))
	return c.Handle + "." + c.Method + string(arguments)
}

// callHandler implements every method of a proxy.
type callHandler func(method string, signature reflect.Type, arguments []reflect.Value) []reflect.Value

// findProxyType returns the struct that implements an NVML interface through function fields, or nil if handleType is
// not such an interface.
func findProxyType(handleType reflect.Type) reflect.Type {
	switch handleType {
	case reflect.TypeFor[nvml.Interface]():
		return reflect.TypeFor[mock.Interface]()
	case reflect.TypeFor[nvml.ExtendedInterface]():
		return reflect.TypeFor[mock.ExtendedInterface]()
	case reflect.TypeFor[nvml.Device]():
		return reflect.TypeFor[mock.Device]()
	case reflect.TypeFor[nvml.GpuInstance]():
		return reflect.TypeFor[mock.GpuInstance]()
	case reflect.TypeFor[nvml.ComputeInstance]():
		return reflect.TypeFor[mock.ComputeInstance]()
	case reflect.TypeFor[nvml.EventSet]():
		return reflect.TypeFor[mock.EventSet]()
	default:
		return nil
	}
}

func isHandleType(valueType reflect.Type) bool {
	return findProxyType(valueType) != nil
}

func isHandleSliceType(valueType reflect.Type) bool {
	return valueType.Kind() == reflect.Slice && isHandleType(valueType.Elem())
}

// newProxy returns a value of the interface handleType whose methods all call handler.
func newProxy(handleType reflect.Type, handler callHandler) reflect.Value {
	proxy := reflect.New(findProxyType(handleType))
	for field, value := range proxy.Elem().Fields() {
		method, isMethod := strings.CutSuffix(field.Name, "Func")
		if !isMethod || !field.IsExported() {
			continue
		}
		value.Set(reflect.MakeFunc(field.Type, func(arguments []reflect.Value) []reflect.Value {
			return handler(method, field.Type, arguments)
		}))
	}
	return proxy.Convert(handleType)
}
