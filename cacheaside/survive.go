package cacheaside

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"time"
	"unicode/utf8"
)

// maxDepth is past what encoding/json decodes, and ends a cycle that a type's own methods hide from it.
const maxDepth = 50_000

// These hold no part of the value, which may be secret.
var (
	errChanged = errors.New("it would come back changed")
	errNotUTF8 = errors.New("a string is not valid UTF-8; use []byte")
)

// survives returns an error if got, which encoding/json made of want, has lost
// any of it. It passes over what a type keeps out of JSON by a tag, an unexported
// field or its own marshaler, and takes nil and empty for the same.
func survives(want, got reflect.Value, depth int) error {
	if depth++; depth > maxDepth {
		return errChanged
	}
	if want.Type() == reflect.TypeFor[time.Time]() && want.CanInterface() {
		return unless(want.Interface().(time.Time).Equal(got.Interface().(time.Time)))
	}
	if ownsItsJSON(want) && bytes.Equal(jsonOf(want), jsonOf(got)) {
		return nil
	}
	switch want.Kind() {
	case reflect.String:
		return sameString(want.String(), got.String())
	case reflect.Struct:
		return fieldsSurvive(want, got, depth)
	case reflect.Pointer:
		if want.IsNil() || got.IsNil() {
			return unless(want.IsNil() == got.IsNil() || got.IsNil() && want.Elem().IsZero())
		}
		return survives(want.Elem(), got.Elem(), depth)
	case reflect.Interface:
		return survivesUntyped(want.Elem(), got.Elem(), depth)
	case reflect.Slice, reflect.Array, reflect.Map:
		if want.Kind() == reflect.Slice && want.Type().Elem().Kind() == reflect.Uint8 {
			return unless(bytes.Equal(want.Bytes(), got.Bytes()))
		}
		return elementsSurvive(want, got, depth, survives)
	case reflect.Func:
		return unless(want.IsNil())
	}
	return unless(want.Equal(got))
}

func fieldsSurvive(want, got reflect.Value, depth int) error {
	opaque := true
	for i := range want.NumField() {
		field := want.Type().Field(i)
		if !field.IsExported() && !embedsStruct(field) {
			continue
		}
		if opaque = false; field.Tag.Get("json") == "-" {
			continue
		}
		a, b := want.Field(i), got.Field(i)
		if embedsStruct(field) { // a pointer to one stays nil if none of its fields was written
			if a.IsZero() && b.IsZero() {
				continue
			}
			a, b = structOf(a), structOf(b)
		}
		if err := survives(a, b, depth); err != nil {
			if _, named := errors.AsType[fieldError](err); !named {
				err = fieldError{fmt.Errorf("field %s of %v: %w", field.Name, want.Type(), err)}
			}
			return err
		}
	}
	// What has no field for JSON, such as an error or an atomic number, is lost whole.
	if opaque && want.CanInterface() && !reflect.DeepEqual(want.Interface(), got.Interface()) {
		return fmt.Errorf("%v has no exported field, and %w", want.Type(), errChanged)
	}
	return nil
}

// fieldError names the innermost field that is at fault.
type fieldError struct{ error }

func embedsStruct(field reflect.StructField) bool {
	t := field.Type
	return field.Anonymous && (t.Kind() == reflect.Struct || t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct)
}

func structOf(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return reflect.Zero(v.Type().Elem())
	}
	return reflect.Indirect(v)
}

func elementsSurvive(want, got reflect.Value, depth int, check func(want, got reflect.Value, depth int) error) error {
	if want.Len() != got.Len() {
		return errChanged
	}
	if want.Kind() != reflect.Map {
		for i := range want.Len() {
			if err := check(want.Index(i), got.Index(i), depth); err != nil {
				return err
			}
		}
		return nil
	}
	for key, value := range want.Seq2() {
		other := got.MapIndex(key.Convert(got.Type().Key()))
		switch {
		case other.IsValid():
			if err := check(value, other, depth); err != nil {
				return err
			}
		case marshals(key.Type()): // equal keys need not be ==, as with times
			return unless(bytes.Equal(jsonOf(want), jsonOf(got)))
		case key.Kind() == reflect.String && !utf8.ValidString(key.String()):
			return errNotUTF8
		default:
			return errChanged
		}
	}
	return nil
}

// survivesUntyped is survives for the content of an interface, which comes back
// as nil, a bool, a float64, a string, a []any or a map[string]any, unless an
// UnmarshalJSON above it knows better.
func survivesUntyped(want, got reflect.Value, depth int) error {
	if got.Kind() == reflect.Interface {
		got = got.Elem()
	}
	if want.IsValid() && got.IsValid() && want.Type() == got.Type() {
		return survives(want, got, depth)
	}
	if want.Kind() == reflect.Interface || want.Kind() == reflect.Pointer && !marshals(want.Type()) {
		return survivesUntyped(want.Elem(), got, depth)
	}
	switch kind := want.Kind(); {
	case !want.IsValid(), (kind == reflect.Slice || kind == reflect.Map || kind == reflect.Pointer) && want.IsNil():
		return unless(!got.IsValid())
	case got.IsValid() && got.Type() == reflect.TypeFor[json.Number]():
		return unless(string(jsonOf(want)) == got.String())
	case kind == reflect.Struct, marshals(want.Type()),
		kind == reflect.Slice && got.Kind() == reflect.String, // bytes
		kind == reflect.Map && want.Type().Key().Kind() != reflect.String:
		return survivesAsJSON(want, got, depth)
	case got.CanFloat():
		if sameNumber(want, got.Float()) {
			return nil
		}
	case kind == reflect.Bool && got.Kind() == kind:
		return unless(want.Bool() == got.Bool())
	case kind == reflect.String && got.Kind() == kind:
		return sameString(want.String(), got.String())
	case (kind == reflect.Slice || kind == reflect.Array) && got.Kind() == reflect.Slice, kind == reflect.Map && got.Kind() == kind:
		return elementsSurvive(want, got, depth, survivesUntyped)
	}
	return fmt.Errorf("an interface holds this %v, and %w; use a concrete type", want.Type(), errChanged)
}

// survivesAsJSON is for a value in an interface that comes back in another form,
// as a time does as text. Its JSON must hold all of it, and got all of its JSON.
func survivesAsJSON(want, got reflect.Value, depth int) error {
	data, typed := jsonOf(want), reflect.New(want.Type())
	if !marshals(want.Type()) && json.Unmarshal(data, typed.Interface()) == nil {
		if err := survives(want, typed.Elem(), depth); err != nil {
			return err
		}
	} else if bytes.Contains(data, []byte(`\ufffd`)) { // how JSON writes an invalid byte, and not the character itself
		return errNotUTF8
	}
	var exact any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if decoder.Decode(&exact) != nil {
		return errChanged
	}
	return survivesUntyped(reflect.ValueOf(exact), got, depth)
}

func sameNumber(want reflect.Value, got float64) bool {
	switch exact := big.NewFloat(got); {
	case want.CanInt():
		return exact.Cmp(new(big.Float).SetInt64(want.Int())) == 0
	case want.CanUint():
		return exact.Cmp(new(big.Float).SetUint64(want.Uint())) == 0
	case want.Kind() == reflect.Float32:
		return float64(float32(got)) == want.Float()
	case want.Type() == reflect.TypeFor[json.Number]():
		written, ok := new(big.Rat).SetString(want.String())
		read, _ := new(big.Rat).SetString(exact.Text('g', -1))
		return ok && written.Cmp(read) == 0
	}
	return want.CanFloat() && want.Float() == got
}

func sameString(want, got string) error {
	if want != got && !utf8.ValidString(want) {
		return errNotUTF8
	}
	return unless(want == got)
}

func marshals(t reflect.Type) bool {
	if t.Kind() != reflect.Pointer {
		t = reflect.PointerTo(t)
	}
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

// ownsItsJSON reports whether v has a marshaler that speaks for all of it. One
// that comes with an embedded field, such as a time.Time, drops the other fields.
func ownsItsJSON(v reflect.Value) bool {
	if v.Kind() == reflect.Pointer || !v.CanInterface() || !marshals(v.Type()) {
		return false
	}
	for i := 0; v.Kind() == reflect.Struct && i < v.NumField(); i++ {
		if field := v.Type().Field(i); field.Anonymous && field.IsExported() && marshals(field.Type) && bytes.Equal(jsonOf(v), jsonOf(v.Field(i))) {
			return false
		}
	}
	return true
}

// jsonOf returns nil for a value that does not encode.
func jsonOf(v reflect.Value) []byte {
	if !v.CanAddr() { // a marshaler may want a pointer
		addressable := reflect.New(v.Type()).Elem()
		addressable.Set(v)
		v = addressable
	}
	data, _ := json.Marshal(v.Addr().Interface())
	return data
}

func unless(same bool) error {
	if !same {
		return errChanged
	}
	return nil
}
