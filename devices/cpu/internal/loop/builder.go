// Package loop runs a chain of elementwise ops, and perhaps a reduction of its result, in one pass
// over memory. It cuts the index space into tiles that fit the L1 cache, and interprets the chain
// once for each tile, with one kernel call for each op.
//
// A term is one intermediate result of the chain, for one tile. It lies in a register, which is a tile of scratch
// memory, or else straight in an operand. So exp(x * y) loads two terms, and its two instructions make two more.
//
// The tiles depend on shapes and strides alone, so results are the same for any number of threads.
package loop

import (
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/tensor"
)

// Operand is a view of one of the tensors that [Loop.Run] is given.
type Operand struct {
	Slot int
	strided.View
}

// Builder records the body of a loop.
type Builder struct {
	loop         *Loop
	shape        tensor.Shape
	computeBound []int // the instructions that run one of computeBoundRoutines
}

// Value is the elements of a tile at one point of the chain. The kernels take narrow floats and Bool
// widened to float32, so those have two forms, each made when it is first needed.
type Value struct {
	dtype        tensor.DType
	stored, wide term
	uniform      bool // every element is the same, as in a broadcast scalar
}

// A term is the number of an intermediate result, as in SSA form.
type term int

const none term = -1

// NewBuilder starts a loop over a shape, which must not be empty.
func NewBuilder(shape tensor.Shape) *Builder { return &Builder{loop: &Loop{}, shape: shape} }

// Load reads a value from memory.
func (b *Builder) Load(d tensor.DType, from Operand) *Value {
	t := b.newTerm(d.Size())
	b.loop.terms[t].defined = -1 // Loads come before all instructions.
	b.loop.accesses = append(b.loop.accesses, access{Operand: from, term: t, size: d.Size()})
	b.loop.cost += split.Memory
	v := storedValue(d, t)
	v.uniform = !slices.ContainsFunc(from.Strides, func(stride int) bool { return stride != 0 })
	return v
}

// Store writes a value to memory.
func (b *Builder) Store(v *Value, to Operand) {
	t := b.stored(v)
	b.loop.accesses = append(b.loop.accesses, access{Operand: to, term: t, size: v.dtype.Size(), write: true})
	b.loop.cost += split.Memory
}

// Apply adds an [op.Pointwise], [op.Select] or [op.Convert] whose result has dtype d.
func (b *Builder) Apply(o graph.Op, d tensor.DType, args ...*Value) *Value {
	var result *Value
	switch o := o.(type) {
	case op.Pointwise:
		result = b.pointwise(o, d, args[0], args[len(args)-1])
	case op.Select:
		result = b.choose(args[0], args[1], args[2])
	case op.Convert:
		result = b.convert(args[0], d)
	}
	if result == nil {
		result = b.reference(o.(graph.Primitive), d, args)
	}
	return result
}

// mirrored holds the comparisons that are another with the arguments exchanged.
var mirrored = map[op.Pointwise]op.Pointwise{"gt": "lt", "ge": "le"}

// pointwise returns nil if there is no routine for the op and the dtype.
func (b *Builder) pointwise(name op.Pointwise, d tensor.DType, x, y *Value) *Value {
	if mirror, ok := mirrored[name]; ok {
		name, x, y = mirror, y, x
	}
	run := routines[x.dtype][name]
	if x.dtype.IsFloat() && widens(x.dtype) {
		if t := b.specialFloatRoutine(name, x, y); t != none {
			return b.rounded(d, t)
		}
		run = floatRoutines[name]
	}
	switch {
	case run == nil:
		return nil
	case widens(x.dtype):
		return b.rounded(d, b.emit(run, split.Vector, floatBytes, b.wide(x), b.wide(y)))
	default:
		return storedValue(d, b.emit(run, split.Scalar, d.Size(), x.stored, y.stored))
	}
}

// specialFloatRoutine emits one of computeBoundRoutines or uniformRoutines, and returns none if the op has neither.
func (b *Builder) specialFloatRoutine(name op.Pointwise, x, y *Value) term {
	if run := computeBoundRoutines[name]; run != nil {
		t := b.emit(run, split.Vector, floatBytes, b.wide(x))
		b.computeBound = append(b.computeBound, len(b.loop.code)-1)
		return t
	}
	switch r, ok := uniformRoutines[name]; {
	case ok && y.uniform:
		return b.emit(r.second, split.Vector, floatBytes, b.wide(x), b.wide(y))
	case ok && x.uniform:
		return b.emit(r.first, split.Vector, floatBytes, b.wide(y), b.wide(x))
	}
	return none
}

func (b *Builder) choose(condition, x, y *Value) *Value {
	d := x.dtype
	if widens(d) {
		return wideValue(d, b.emit(chooseWide, split.Vector, floatBytes, b.wide(condition), b.wide(x), b.wide(y)))
	}
	choose := movers[d.Size()].choose
	return storedValue(d, b.emit(choose, split.Scalar, d.Size(), b.stored(condition), x.stored, y.stored))
}

// convert returns nil if there is no routine for the two dtypes.
func (b *Builder) convert(x *Value, d tensor.DType) *Value {
	from := x.dtype
	switch {
	case widens(from) && d == tensor.Bool:
		return wideValue(d, b.emit(nonzeroWide, split.Vector, floatBytes, b.wide(x)))
	case widens(from) && widens(d):
		return b.rounded(d, b.wide(x))
	case widens(from):
		x = wideValue(tensor.F32, b.wide(x))
	}
	if run := conversions[x.dtype][d]; run != nil {
		return storedValue(d, b.emit(run, split.Scalar, d.Size(), x.stored))
	}
	return nil
}

// reference runs the op's own kernel on each tile.
func (b *Builder) reference(o graph.Primitive, d tensor.DType, args []*Value) *Value {
	from, arity := args[0].dtype, len(args)
	run := func(n int, dst, x, y, _ tile) {
		operands := []*tensor.Tensor{asTensor(from, x, n), asTensor(from, y, n)}
		if err := o.Eval(nil, []*tensor.Tensor{asTensor(d, dst, n)}, operands[:arity]); err != nil {
			panic(err) // These ops are defined on every input.
		}
	}
	return storedValue(d, b.emit(run, split.Reference, d.Size(), b.stored(args[0]), b.stored(args[arity-1])))
}

// widens reports whether the kernels take elements of dtype d as float32s.
func widens(d tensor.DType) bool { return d == tensor.F32 || widenings[d].widen != nil }

func storedValue(d tensor.DType, t term) *Value {
	if d == tensor.F32 {
		return &Value{dtype: d, stored: t, wide: t}
	}
	return &Value{dtype: d, stored: t, wide: none}
}

// wideValue is the value of float32s that d holds exactly.
func wideValue(d tensor.DType, t term) *Value {
	if d == tensor.F32 {
		return &Value{dtype: d, stored: t, wide: t}
	}
	return &Value{dtype: d, stored: none, wide: t}
}

// rounded is the value of float32s once they are rounded to d.
func (b *Builder) rounded(d tensor.DType, t term) *Value {
	if d.IsNarrowFloat() {
		return storedValue(d, b.stored(wideValue(d, t)))
	}
	return wideValue(d, t)
}

// stored returns the elements of v in its own dtype.
func (b *Builder) stored(v *Value) term {
	if v.stored == none {
		v.stored = b.emit(widenings[v.dtype].narrow, split.Vector, v.dtype.Size(), v.wide)
	}
	return v.stored
}

// wide returns the elements of v as float32s.
func (b *Builder) wide(v *Value) term {
	if v.wide == none {
		v.wide = b.emit(widenings[v.dtype].widen, split.Vector, floatBytes, v.stored)
	}
	return v.wide
}

func (b *Builder) newTerm(size int) term {
	b.loop.terms = append(b.loop.terms, termInfo{size: size, defined: len(b.loop.code), lastRead: -1, register: -1})
	return term(len(b.loop.terms) - 1)
}

// emit adds an instruction whose result has elements of the given size.
func (b *Builder) emit(run routine, cost float64, size int, args ...term) term {
	l, last := b.loop, len(args)-1
	for _, arg := range args {
		l.terms[arg].lastRead = len(l.code)
	}
	dst := b.newTerm(size)
	padded := [3]term{args[0], args[min(1, last)], args[last]} // A routine ignores those that it does not need.
	l.code = append(l.code, instruction{run, dst, padded})
	l.cost += cost
	return dst
}

// Build finishes the loop. The builder must not be used again.
func (b *Builder) Build() *Loop {
	l := b.loop
	l.cost *= float64(b.shape.Size())
	l.chooseTiles(b.shape)
	b.emitStreams()
	l.allocate()
	b.planPrefetch()
	return l
}
