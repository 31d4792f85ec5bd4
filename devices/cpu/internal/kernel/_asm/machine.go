package main

import (
	"fmt"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	floatBytes = 4
	lineBytes  = 64
)

// A target is an instruction set.
type target struct {
	name      string
	lanes     int // float32s in a vector
	registers int
	unroll    int // vectors that an elementwise loop works on at once
}

// wide reports whether the target is AVX-512.
func (t target) wide() bool { return t.lanes == 16 }

func (t target) vectorBytes() int { return t.lanes * floatBytes }

// A machine emits the functions of one target.
type machine struct {
	*build.Context
	target
	constants []uint32
	labels    int
	double    bool // the elements are float64s, each of which takes two lanes
	// loadHalves, unless nil, says that the B of a product has 16-bit floats, and loads a whole vector of them.
	loadHalves func(from operand.Mem) value
	// prefetchesNext says that a strip prefetches from its argument next, for the call that follows.
	prefetchesNext bool

	fields strings.Builder // the Go source of the target's table of kernels
}

// kernel emits a function, and enters it in the table under its name.
func (m *machine) kernel(name, signature string, body func()) {
	fmt.Fprintf(&m.fields, "%s: %s,\n", name, m.function(name, signature, body))
}

// function emits a function and returns its Go name.
func (m *machine) function(name, signature string, body func()) string {
	name += strings.ToUpper(m.name)
	m.labels = 0
	m.Function(name)
	m.Attributes(attr.NOSPLIT)
	m.Pragma("noescape")
	m.SignatureExpr("func" + signature)
	body()
	m.VZEROUPPER()
	m.RET()
	return name
}

// address returns where an argument or result lies.
func (m *machine) address(c gotypes.Component) operand.Mem {
	resolved, err := c.Resolve()
	if err != nil {
		panic(err)
	}
	return resolved.Addr
}

// pointer, length, integer and stride load an argument; stride converts it to bytes.

func (m *machine) pointer(slice string) reg.Register { return m.Load(m.Param(slice).Base(), m.GP64()) }

func (m *machine) length(slice string) reg.Register { return m.Load(m.Param(slice).Len(), m.GP64()) }

func (m *machine) integer(name string) reg.Register { return m.Load(m.Param(name), m.GP64()) }

func (m *machine) stride(name string) reg.Register {
	r := m.laneCount(name)
	m.SHLQ(operand.U8(2), r)
	return r
}

// laneCount loads a number of elements as a number of lanes.
func (m *machine) laneCount(name string) reg.Register {
	r := m.integer(name)
	if m.double {
		m.ADDQ(r, r)
	}
	return r
}

// byPrecision returns the form of an instruction that suits the elements.
func (m *machine) byPrecision(single, double instruction) instruction {
	if m.double {
		return double
	}
	return single
}

func (m *machine) clone(r reg.Register) reg.Register {
	c := m.GP64()
	m.MOVQ(r, c)
	return c
}

func (m *machine) label(purpose string) operand.LabelRef {
	m.labels++
	return operand.LabelRef(fmt.Sprint(purpose, m.labels))
}

func (m *machine) place(l operand.LabelRef) { m.Label(string(l)) }

// repeat runs body count times, which is at least once. It uses count up.
func (m *machine) repeat(count reg.Register, body func()) {
	top := m.label("repeat")
	m.place(top)
	body()
	m.DECQ(count)
	m.JNZ(top)
}

// whileAtLeast runs body for as long as left is at least least, and takes step
// from left each time.
func (m *machine) whileAtLeast(left reg.Register, least, step int, body func()) {
	top, done := m.label("loop"), m.label("done")
	m.CMPQ(left, operand.U32(least))
	m.JL(done)
	m.place(top)
	body()
	m.SUBQ(operand.U32(step), left)
	m.CMPQ(left, operand.U32(least))
	m.JGE(top)
	m.place(done)
}

// onlyIf runs body if the named bool argument is true.
func (m *machine) onlyIf(flag string, body func()) {
	skip := m.label("skip")
	m.CMPB(m.address(m.Param(flag)), operand.U8(0))
	m.JE(skip)
	body()
	m.place(skip)
}

// rows addresses the rows of a matrix. An address can reach two strides
// beyond a register, so there is a pointer for every third row.
type rows struct {
	pointers []reg.Register
	stride   reg.Register
}

func (m *machine) rowsAt(first, stride reg.Register, count int) rows {
	r := rows{[]reg.Register{m.clone(first)}, stride}
	for i := 3; i < count; i += 3 {
		next := m.GP64()
		m.LEAQ(r.row(i-1), next)
		m.ADDQ(stride, next)
		r.pointers = append(r.pointers, next)
	}
	return r
}

func (r rows) row(i int) operand.Mem {
	if i%3 == 0 {
		return at(r.pointers[i/3])
	}
	return at(r.pointers[i/3]).Idx(r.stride, uint8(i%3))
}

// advance moves pointers on by a number of bytes.
func (m *machine) advance(bytes operand.Op, pointers ...reg.Register) {
	for _, p := range pointers {
		m.ADDQ(bytes, p)
	}
}

func at(pointer reg.Register) operand.Mem { return operand.Mem{Base: pointer} }
