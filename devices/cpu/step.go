package cpu

import (
	"context"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// A step is one call of a kernel. It is plain data: the kernel's settings, and the views that it works on.
type step interface {
	buffers() bufferUse
	// run may stop early once the context is done, and leave its results unfinished.
	run(ctx context.Context, env device.Env, f frame) error
}

// An update is a step whose one result is its first operand with a small change. It may work in place even on an
// argument of the program, since the change can be undone.
type update interface {
	step
	// snapshot saves what run is about to overwrite, and returns what puts it back.
	snapshot(ctx context.Context, env device.Env, f frame) (restore func(), err error)
}

// bufferUse lists the slots of the buffers that a step uses.
type bufferUse struct {
	// reads were filled by earlier steps, and writes are new.
	reads, writes []int
	// overwrites[i], where present, lists the reads whose memory writes[i] may share.
	overwrites [][]int
}

func slots(values ...*value) []int { return list.Map(values, func(v *value) int { return v.Slot }) }

// A frame holds the tensor of each buffer while it is live, by slot. Only its size in bytes is sure to be
// that of the buffer, since it may have been another's before.
type frame []*tensor.Tensor

// elements returns those of a view's buffer, from the view's first on.
func elements[T tensor.Element](f frame, v *value) []T { return tensor.Data[T](f[v.Slot])[v.Offset:] }

func (f frame) floats(v *value) []float32 { return elements[float32](f, v) }

// tensor returns a row-major value as a tensor of its own type.
func (f frame) tensor(v *value) *tensor.Tensor {
	x := f[v.Slot]
	if x.Type().Equal(v.Type) {
		return x
	}
	return x.View(v.Type, v.Offset*v.DType.Size())
}
