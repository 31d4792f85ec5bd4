package kernel

import (
	"reflect"

	"golang.org/x/sys/cpu"
)

// simdLevels returns NEON, which every arm64 processor has.
func simdLevels() []*level {
	if !cpu.ARM64.HasASIMDDP {
		neon.quantized = portable.quantized
	}
	neon.fallBackOn(&portable)
	return []*level{&neon}
}

// fallBackOn takes from another level each kernel that l lacks.
func (l *level) fallBackOn(other *level) {
	own, theirs := reflect.ValueOf(l).Elem(), reflect.ValueOf(other).Elem()
	for i := range own.NumField() {
		if own.Field(i).IsZero() {
			settable(own.Field(i)).Set(settable(theirs.Field(i)))
		}
	}
}

// settable lifts reflect's ban on changing a field that is not exported.
func settable(field reflect.Value) reflect.Value {
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}
