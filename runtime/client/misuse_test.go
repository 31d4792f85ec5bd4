package client_test

import (
	"context"
	"reflect"
	"slices"
	"testing"

	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/tensor"
)

// Every method is called with zero values, and then with a nil array in each list of them.
func TestNoArgumentMakesAMethodPanic(t *testing.T) {
	s := open(t, "cpu")
	b := s.NewBuilder("b")
	comp := checked(b.Build(checked(b.Parameter(0, tensor.Type{DType: tensor.F32}, "", nil))))
	program, _, err := s.Jit(t.Context(), client.JitOptions{}, infallible(slices.Clone))
	s.must(err)
	for _, receiver := range []any{s.Client, b, comp, checked(comp.Compile(t.Context())), program} {
		for method, f := range reflect.ValueOf(receiver).Methods() {
			for length := range 2 {
				var args []reflect.Value
				for param := range f.Type().Ins() {
					arg := reflect.Zero(param)
					if param == reflect.TypeFor[context.Context]() && length > 0 {
						arg = reflect.ValueOf(t.Context())
					} else if param.Kind() == reflect.Slice {
						arg = reflect.MakeSlice(param, length, length)
					}
					args = append(args, arg)
				}
				t.Run(method.Name, func(t *testing.T) {
					defer func() {
						if failure := recover(); failure != nil {
							t.Errorf("%T: %v", receiver, failure)
						}
					}()
					if f.Type().IsVariadic() {
						f.CallSlice(args)
					} else {
						f.Call(args)
					}
				})
			}
		}
	}
	if got := s.floats(s.one("ones", []int{})); got[0] != 1 {
		t.Errorf("afterwards, ones gave %v", got)
	}
	if _, err := s.Call(t.Context(), "neg", (*client.Array)(nil)); err == nil || err.Error() != "neg: array 0 is nil" {
		t.Errorf("a nil array gave error %v", err)
	}
}
