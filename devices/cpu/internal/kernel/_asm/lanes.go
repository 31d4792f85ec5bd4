package main

import (
	"bytes"
	endian "encoding/binary"

	"github.com/mmcloughlin/avo/operand"
)

const doubleBytes = 8

// A dtype is a type of element. Its name is the one that package tensor prints.
type dtype struct {
	name          string
	bytes         int
	signed, float bool
}

var (
	boolean = dtype{name: "bool", bytes: 1}
	u64     = dtype{name: "u64", bytes: 8}
	f32     = dtype{name: "f32", bytes: 4, signed: true, float: true}
	f64     = dtype{name: "f64", bytes: 8, signed: true, float: true}

	integers = []dtype{
		{name: "i8", bytes: 1, signed: true}, {name: "u8", bytes: 1},
		{name: "i16", bytes: 2, signed: true}, {name: "u16", bytes: 2},
		{name: "i32", bytes: 4, signed: true}, {name: "u32", bytes: 4},
		{name: "i64", bytes: 8, signed: true}, u64,
	}
)

func (g *generator) laneBytes() int {
	if g.double {
		return doubleBytes
	}
	return floatBytes
}

// loadLanes loads a vector with one element in each lane. A narrower element keeps its value.
func (g *generator) loadLanes(from operand.Mem, d dtype) value {
	type widening struct{ from, to int }
	extensions := map[widening]struct{ signed, unsigned instruction }{
		{1, 4}: {g.VPMOVSXBD, g.VPMOVZXBD},
		{2, 4}: {g.VPMOVSXWD, g.VPMOVZXWD},
		{1, 8}: {g.VPMOVSXBQ, g.VPMOVZXBQ},
		{2, 8}: {g.VPMOVSXWQ, g.VPMOVZXWQ},
		{4, 8}: {g.VPMOVSXDQ, g.VPMOVZXDQ},
	}
	v, extend := g.newValue(1), extensions[widening{d.bytes, g.laneBytes()}]
	switch {
	case d.bytes == g.laneBytes():
		g.VMOVUPS(from, v[0])
	case d.float:
		g.VCVTPS2PD(from, v[0])
	case d.signed:
		extend.signed(from, v[0])
	default:
		extend.unsigned(from, v[0])
	}
	return v
}

// storeLanes stores one element from each lane. A float is rounded, and an integer keeps its lowest bytes.
func (g *generator) storeLanes(to operand.Mem, d dtype, x value) {
	switch {
	case d.bytes == g.laneBytes():
		g.VMOVUPS(x[0], to)
	case d.float:
		g.narrowInPlace(x)
		g.storeLowHalf(to, x)
	case g.isAVX2():
		g.storeLowBytes(to, d.bytes, x)
	case g.double:
		map[int]instruction{1: g.VPMOVQB, 2: g.VPMOVQW, 4: g.VPMOVQD}[d.bytes](x[0], to)
	default:
		map[int]instruction{1: g.VPMOVDB, 2: g.VPMOVDW}[d.bytes](x[0], to)
	}
}

// storeLowBytes is the truncating store that AVX2 lacks. A shuffle cannot cross the middle of a vector, so it
// gathers the kept bytes at the start of each half, and the two runs are then joined.
func (g *generator) storeLowBytes(to operand.Mem, kept int, x value) {
	const halfVectorBytes = 16
	var picks []byte
	for i := range halfVectorBytes {
		if i%g.laneBytes() < kept {
			picks = append(picks, byte(i))
		}
	}
	run := len(picks)
	picks = bytes.Repeat(picks, g.vectorBytes()/run)
	var words []uint32
	for i := 0; i < len(picks); i += floatBytes {
		words = append(words, endian.LittleEndian.Uint32(picks[i:]))
	}

	gathered, joined := g.newValue(1), g.XMM()
	g.VPSHUFB(g.pooled(words...), x[0], gathered[0])
	g.VEXTRACTI128(operand.U8(1), gathered[0], joined)
	switch low := gathered[0].AsX(); run {
	case 2:
		g.VPUNPCKLWD(joined, low, joined)
		g.VMOVD(joined, to)
	case 4:
		g.VPUNPCKLDQ(joined, low, joined)
		g.VMOVQ(joined, to)
	default:
		g.VPUNPCKLQDQ(joined, low, joined)
		g.VMOVDQU(joined, to)
	}
}

// laneBits broadcasts as many of the lowest bits of a pattern as a lane holds.
func (g *generator) laneBits(pattern uint64) value {
	if g.double {
		return g.broadcast(g.pooled(uint32(pattern), uint32(pattern>>32)))
	}
	return g.bits(uint32(pattern))
}

// signBits has the top bit of each lane set.
func (g *generator) signBits() value { return g.laneBits(1 << (8*g.laneBytes() - 1)) }
