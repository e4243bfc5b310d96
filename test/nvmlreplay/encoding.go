package nvmlreplay

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
)

// handleTable names the proxies of one library. Its owner must serialize all calls.
type handleTable struct {
	proxiesByName map[string]reflect.Value
	namesByProxy  map[any]string
}

func newHandleTable() handleTable {
	return handleTable{proxiesByName: map[string]reflect.Value{}, namesByProxy: map[any]string{}}
}

func (t handleTable) add(name string, proxy reflect.Value) {
	t.proxiesByName[name] = proxy
	t.namesByProxy[proxy.Interface()] = name
}

func (t handleTable) encodeAll(values []reflect.Value) []json.RawMessage {
	var encoded []json.RawMessage
	for _, value := range values {
		encoded = append(encoded, t.encode(value))
	}
	return encoded
}

// encode returns value as JSON. A value that has no JSON form, such as one with a C pointer, is encoded as null.
func (t handleTable) encode(value reflect.Value) json.RawMessage {
	encoded, err := json.Marshal(t.toEncodable(value))
	if err != nil {
		return json.RawMessage("null")
	}
	return encoded
}

func (t handleTable) toEncodable(value reflect.Value) any {
	switch {
	case value.Kind() == reflect.Interface && value.IsNil():
		return nil
	case isHandleType(value.Type()):
		return t.namesByProxy[value.Interface()]
	case isHandleSliceType(value.Type()):
		var names []any
		for _, element := range value.Seq2() {
			names = append(names, t.toEncodable(element))
		}
		return names
	case value.Type() == reflect.TypeFor[error]():
		return fmt.Sprint(value.Interface())
	case value.Kind() == reflect.Struct:
		return copyWithoutHandles(value).Interface()
	default:
		return value.Interface()
	}
}

// copyWithoutHandles clears the handles in a struct such as nvml.GpuInstanceInfo. They refer back to the receiver's
// parents, which the caller already has.
func copyWithoutHandles(value reflect.Value) reflect.Value {
	result := reflect.New(value.Type()).Elem()
	result.Set(value)
	for field, fieldValue := range result.Fields() {
		if isHandleType(field.Type) {
			fieldValue.SetZero()
		}
	}
	return result
}

// decode reverses handleTable.encode. getProxy returns the handle that has a name.
func decode(
	encoded json.RawMessage, valueType reflect.Type, getProxy func(name string, handleType reflect.Type) reflect.Value,
) (reflect.Value, error) {
	switch {
	case string(encoded) == "null":
		return reflect.Zero(valueType), nil
	case isHandleType(valueType):
		var name string
		err := json.Unmarshal(encoded, &name)
		return getProxy(name, valueType), err
	case isHandleSliceType(valueType):
		var names []string
		err := json.Unmarshal(encoded, &names)
		handles := reflect.Zero(valueType)
		for _, name := range names {
			handles = reflect.Append(handles, getProxy(name, valueType.Elem()))
		}
		return handles, err
	case valueType == reflect.TypeFor[error]():
		var message string
		err := json.Unmarshal(encoded, &message)
		return reflect.ValueOf(errors.New(message)).Convert(valueType), err
	default:
		pointer := reflect.New(valueType)
		err := json.Unmarshal(encoded, pointer.Interface())
		return pointer.Elem(), err
	}
}
