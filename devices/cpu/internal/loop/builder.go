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

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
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
	switch o := o.(type) {
	case op.Select:
		return b.choose(args[0], args[1], args[2])
	case op.Convert:
		return b.convert(args[0], d)
	default:
		return b.pointwise(o.(op.Pointwise), d, args[0], args[len(args)-1])
	}
}

// mirrored holds the comparisons that are another with the arguments exchanged.
var mirrored = map[op.Pointwise]op.Pointwise{"gt": "lt", "ge": "le"}

func (b *Builder) pointwise(name op.Pointwise, d tensor.DType, x, y *Value) *Value {
	if mirror, ok := mirrored[name]; ok {
		name, x, y = mirror, y, x
	}
	switch {
	case x.dtype == tensor.Bool:
		return b.logic(name, x, y)
	case widens(x.dtype):
		return b.rounded(d, b.inFloat32(name, x, y))
	}
	run, cost := bestRoutine(name, x.dtype, d)
	twin, divide := routines[x.dtype][name], divisionsByUniform[name]
	switch {
	case twin != nil && x.dtype.IsInteger() && b.isTiny():
		run = twin
	case divide != nil && y.uniform && d == tensor.I32:
		run = byUniformDivisor(divide, run)
	case (name == "rem" || name == "mod") && y.uniform && d == tensor.U64:
		run, cost = hashRemainders(run), split.Scalar
	}
	return storedValue(d, b.emit(run, cost, d.Size(), x.stored, y.stored))
}

// isTiny reports whether a Go loop is done before a typed kernel has padded its operands, as for an index or a counter.
func (b *Builder) isTiny() bool { return b.shape.Size() <= 4 }

// logic works on bytes if both arguments are at hand as bytes, and otherwise on float32s.
func (b *Builder) logic(name op.Pointwise, x, y *Value) *Value {
	k := kernel.FindTyped(string(name), tensor.Bool.String())
	switch {
	case k != nil && x.stored != none && y.stored != none:
		return storedValue(tensor.Bool, b.emit(total(k), split.Vector, 1, x.stored, y.stored))
	case maskRoutines[name] != nil:
		return wideValue(tensor.Bool, b.emit(maskRoutines[name], split.Vector, floatBytes, b.wide(x), b.wide(y)))
	}
	run := reference(name, tensor.Bool, tensor.Bool)
	return storedValue(tensor.Bool, b.emit(run, split.Reference, 1, b.stored(x), b.stored(y)))
}

// inFloat32 returns the result of an op on F32 or a narrow float, before it is rounded.
func (b *Builder) inFloat32(name op.Pointwise, x, y *Value) term {
	if t := b.specialFloatRoutine(name, x, y); t != none {
		return t
	}
	run, cost := bestRoutine(name, tensor.F32, tensor.F32)
	return b.emit(run, cost, floatBytes, b.wide(x), b.wide(y))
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
	allStored := condition.stored != none && x.stored != none && y.stored != none
	if widens(d) && !allStored {
		return wideValue(d, b.emit(chooseWide, split.Vector, floatBytes, b.wide(condition), b.wide(x), b.wide(y)))
	}
	run, cost := movers[d.Size()].choose, float64(split.Scalar)
	if !b.isTiny() {
		run, cost = vectorised("select", words[d.Size()], d, run, cost)
	}
	return storedValue(d, b.emit(run, cost, d.Size(), b.stored(condition), x.stored, y.stored))
}

func (b *Builder) convert(x *Value, d tensor.DType) *Value {
	switch from := x.dtype; {
	case widens(from) && d == tensor.Bool:
		return wideValue(d, b.emit(nonzeroWide, split.Vector, floatBytes, b.wide(x)))
	case widens(from) && widens(d):
		return b.rounded(d, b.wide(x))
	case from == tensor.Bool && kernel.FindTyped("to_"+d.String(), from.String()) != nil:
		b.stored(x) // Bytes convert faster than floats, which must saturate.
	case widens(from):
		x = wideValue(tensor.F32, b.wide(x))
	}
	isExactInFloat32 := x.dtype.Size() <= 2
	if isExactInFloat32 && d.IsNarrowFloat() {
		return b.convert(b.convert(x, tensor.F32), d)
	}
	if k := kernel.FindTyped("to_odd_f32", x.dtype.String()); k != nil && d.IsNarrowFloat() {
		return b.rounded(d, b.emit(total(k), typedCost, floatBytes, x.stored))
	}
	twin, twinCost := conversions[x.dtype][d], float64(split.Scalar)
	if twin != nil && b.isTiny() {
		return storedValue(d, b.emit(twin, twinCost, d.Size(), x.stored))
	}
	if twin == nil {
		twin, twinCost = reference(op.Convert{To: d}, x.dtype, d), split.Reference
	}
	run, cost := vectorised("to_"+d.String(), x.dtype, d, twin, twinCost)
	return storedValue(d, b.emit(run, cost, d.Size(), x.stored))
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
		narrow := widenings[v.dtype].narrow
		if isFloat8(v.dtype) {
			narrow, _ = vectorised("to_"+v.dtype.String(), tensor.F32, v.dtype, narrow, split.Scalar)
		}
		v.stored = b.emit(narrow, split.Vector, v.dtype.Size(), v.wide)
	}
	return v.stored
}

// wide returns the elements of v as float32s.
func (b *Builder) wide(v *Value) term {
	if v.wide == none {
		widen := widenings[v.dtype].widen
		if isFloat8(v.dtype) {
			widen, _ = vectorised("to_f32", v.dtype, tensor.F32, widen, split.Scalar)
		}
		v.wide = b.emit(widen, split.Vector, floatBytes, v.stored)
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
	l.planShuffles()
	b.emitStreams()
	l.allocate()
	b.planPrefetch()
	return l
}
