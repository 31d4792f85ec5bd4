package main

import (
	"fmt"
	"strings"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A typedKernel is an elementwise op on one dtype, as package kernel's Typed describes it. Its elements are
// loaded into lanes of 32 or 64 bits, go through a formula, and are stored in the dtype of the result.
type typedKernel struct {
	op     string
	args   []dtype
	result dtype
	formula

	double   bool // The lanes have 64 bits even if no dtype has, so float32s become float64s.
	packed   bool // The elements stay as they lie in memory, several to a lane.
	unrolled bool // The formula is long and has few live values, so several vectors go through it together.
	// signless says that signed and unsigned arguments take the same code.
	signless bool
	// declinesNaN says that a NaN result stands for arguments that the formula cannot handle.
	declinesNaN bool
	// declines, unless nil, sets some bit in the lanes whose arguments the formula cannot handle.
	declines formula
}

func (k typedKernel) operands() []dtype { return append([]dtype{k.result}, k.args...) }

// dtype is what the kernel is looked up by. The last argument has it, since a select starts with its condition.
func (k typedKernel) dtype() dtype { return k.args[len(k.args)-1] }

func (k typedKernel) isPartial() bool { return k.declinesNaN || k.declines != nil }

// functionName is floorDivI32 for floor_div on i32, and add32 for the add that i32 and u32 share.
func (k typedKernel) functionName() string {
	words := strings.Split(k.op, "_")
	name := words[0]
	for _, word := range words[1:] {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	if k.signless {
		return fmt.Sprintf("%sOf%d", name, 8*k.dtype().bytes)
	}
	return name + "Of" + strings.ToUpper(k.dtype().name)
}

// typedKernels emits the kernels, and their table.
func (g *generator) typedKernels() {
	var kernels []typedKernel
	kernels = append(kernels, g.integerKernels()...)
	kernels = append(kernels, g.floatKernels()...)
	kernels = append(kernels, g.castKernels()...)
	kernels = append(kernels, g.float8Kernels()...)
	kernels = append(kernels, g.specialKernels()...)
	kernels = append(kernels, g.randomKernels()...)

	var table strings.Builder
	functions := map[string]string{}
	for _, k := range kernels {
		g.double = k.double || k.result.bytes == doubleBytes || k.dtype().bytes == doubleBytes
		name := k.functionName()
		if functions[name] == "" {
			function, ok := g.optionalFunction(name, "(n int, dst, x, y, z *byte) bool", func() { g.typedLoop(k) })
			if !ok {
				continue
			}
			functions[name] = function
		}
		var sizes [4]int
		for i, d := range k.operands() {
			sizes[i] = d.bytes
		}
		step := g.vectorsOf(k) * g.elementsPerVector(k)
		fmt.Fprintf(&table, "{%q, %q}: {%s, %d, %#v, %t},\n",
			k.op, k.dtype().name, functions[name], step, sizes, k.isPartial())
	}
	g.double = false
	fmt.Fprintf(&g.fields, "typed: map[typedKey]*Typed{\n%s},\n", table.String())
}

func (g *generator) vectorsOf(k typedKernel) int {
	if k.unrolled {
		return g.unroll
	}
	return 1
}

func (g *generator) elementsPerVector(k typedKernel) int {
	if k.packed {
		return g.vectorBytes() / k.result.bytes
	}
	return g.vectorBytes() / g.laneBytes()
}

// typedLoop covers n elements, which is a positive number of whole steps. It returns whether it declined any.
func (g *generator) typedLoop(k typedKernel) {
	n, index := g.integer("n"), g.GP64()
	var pointers []reg.Register
	for _, name := range []string{"dst", "x", "y", "z"}[:len(k.operands())] {
		pointers = append(pointers, g.integer(name))
	}
	vectors, elements := g.vectorsOf(k), g.elementsPerVector(k)
	// place returns where a vector of an operand is, and the dtype to move it as.
	place := func(which, vector int) (operand.Mem, dtype) {
		d := k.operands()[which]
		address := at(pointers[which]).Idx(index, uint8(d.bytes)).Offset(vector * elements * d.bytes)
		if k.packed {
			d.bytes = g.laneBytes()
		}
		return address, d
	}
	var declined value
	if k.isPartial() {
		declined = g.zeros(1)
	}

	top := g.label("step")
	g.XORQ(index, index)
	g.placeLabel(top)
	args := make([]value, len(k.args))
	for i := range args {
		for vector := range vectors {
			args[i] = append(args[i], g.loadLanes(place(1+i, vector))...)
		}
	}
	if k.declines != nil {
		g.into(declined, g.VORPS, declined, k.declines(args))
	}
	result := k.formula(args)
	for vector := range vectors {
		lanes := value{result.vector(vector)}
		if k.declinesNaN {
			g.assign(declined, g.choose(lanes, unordered, lanes, lanes, declined))
		}
		address, d := place(0, vector)
		g.storeLanes(address, d, lanes)
	}
	g.ADDQ(operand.U32(vectors*elements), index)
	g.CMPQ(index, n)
	g.JL(top)
	g.returnWhetherAny(declined)
}

// returnWhetherAny makes the function's result whether x has a bit set. A nil x has none.
func (g *generator) returnWhetherAny(x value) {
	result := g.address(g.ReturnIndex(0))
	if x == nil {
		g.MOVB(operand.U8(0), result)
		return
	}
	g.testAny(x)
	g.SETNE(result)
}

// testAny clears the zero flag if x has a bit set.
func (g *generator) testAny(x value) {
	if g.isAVX512() {
		nonzero := g.K()
		g.VPTESTMD(x[0], x[0], nonzero)
		g.KORTESTW(nonzero, nonzero)
		return
	}
	g.VPTEST(x[0], x[0])
}
