package main

import "github.com/mmcloughlin/avo/operand"

const neonVectorBytes = 16

// memoryRules translate the x86 instructions that load and store vectors.
var memoryRules = map[string]rule{
	"VMOVUPS":  moveVector,
	"VMOVAPS":  moveVector,
	"VMOVDQU":  moveVector,
	"VMOVNTPS": moveVector,
	"VMOVSS":   moveLow(4),
	"VMOVSD":   moveLow(8),
	"VMOVQ": func(t *translator, args []operand.Op) {
		if operand.IsR64(args[0]) {
			t.emit("FMOVD F%d, %s", vectorOf(args[1]), general(args[0]))
		} else {
			moveLow(8)(t, args)
		}
	},

	"VMASKMOVPS": moveMasked,

	"VBROADCASTSS": broadcastFromMemory("S4"),
	"VMOVDDUP": func(t *translator, args []operand.Op) {
		if operand.IsMem(args[1]) {
			broadcastFromMemory("D2")(t, args)
		} else {
			t.emit("VDUP V%d.D[0], V%d.D2", vectorOf(args[1]), vectorOf(args[0]))
		}
	},

	"PREFETCHT0": prefetchInto("PLDL1KEEP"),
	"PREFETCHT1": prefetchInto("PLDL2KEEP"),

	"VPMOVSXBD": loadExtended(armSXTL, 1, 4), "VPMOVZXBD": loadExtended(armUXTL, 1, 4),
	"VPMOVSXWD": loadExtended(armSXTL, 2, 4), "VPMOVZXWD": loadExtended(armUXTL, 2, 4),
	"VPMOVSXBQ": loadExtended(armSXTL, 1, 8), "VPMOVZXBQ": loadExtended(armUXTL, 1, 8),
	"VPMOVSXWQ": loadExtended(armSXTL, 2, 8), "VPMOVZXWQ": loadExtended(armUXTL, 2, 8),
	"VPMOVSXDQ": loadExtended(armSXTL, 4, 8), "VPMOVZXDQ": loadExtended(armUXTL, 4, 8),

	"VPMOVDB": storeTruncated(4, 1), "VPMOVDW": storeTruncated(4, 2),
	"VPMOVQB": storeTruncated(8, 1), "VPMOVQW": storeTruncated(8, 2), "VPMOVQD": storeTruncated(8, 4),

	"VCVTPH2PS": widenFloats(armFCVTL),
	"VCVTPS2PD": widenFloats(armFCVTL.inDoubles()),
	"VCVTPS2PH": func(t *translator, args []operand.Op) {
		const nearestEven = 0
		require(immediate(args[2]) == nearestEven)
		t.encode(armFCVTN, temporary, vectorOf(args[1]))
		t.storeLow(args[0], temporary, neonVectorBytes/2)
	},
}

// floatMoves are the instructions that move the lowest bytes of a vector, by their number. A load clears the rest.
var floatMoves = map[int]string{4: "FMOVS", 8: "FMOVD", 16: "FMOVQ"}

func (t *translator) loadLow(to vector, from operand.Op, bytes int) {
	if bytes == 2 {
		t.emit("MOVHU %s, %s", t.address(from), spareRegister)
		t.emit("FMOVS %s, F%d", spareRegister, to)
		return
	}
	t.emit("%s %s, F%d", floatMoves[bytes], t.address(from), to)
}

func (t *translator) storeLow(to operand.Op, from vector, bytes int) {
	if bytes == 2 {
		t.emit("FMOVS F%d, %s", from, spareRegister)
		t.emit("MOVH %s, %s", spareRegister, t.address(to))
		return
	}
	t.emit("%s F%d, %s", floatMoves[bytes], from, t.address(to))
}

func moveVector(t *translator, args []operand.Op) {
	if operand.IsMem(args[0]) || operand.IsMem(args[1]) {
		moveLow(neonVectorBytes)(t, args)
		return
	}
	t.move(vectorOf(args[0]), vectorOf(args[1]))
}

func moveLow(bytes int) rule {
	return func(t *translator, args []operand.Op) {
		if operand.IsMem(args[0]) {
			t.storeLow(args[0], vectorOf(args[1]), bytes)
		} else {
			t.loadLow(vectorOf(args[0]), args[1], bytes)
		}
	}
}

// moveMasked uses the macros of neon_arm64.h.
func moveMasked(t *translator, args []operand.Op) {
	to, mask, from := args[0], vectorOf(args[1]), args[2]
	if operand.IsMem(to) {
		t.emit("MOVD $%s, %s", t.address(to), addressRegister)
		t.emit("STORE_MASKED(V%d, V%d)", mask, vectorOf(from))
		return
	}
	t.emit("MOVD $%s, %s", t.address(from), addressRegister)
	t.emit("LOAD_MASKED(V%d, V%d)", mask, temporary) // The destination may be the mask.
	t.move(vectorOf(to), temporary)
}

func broadcastFromMemory(arrangement string) rule {
	return func(t *translator, args []operand.Op) {
		t.emit("VLD1R (%s), [V%d.%s]", t.pointer(args[1]), vectorOf(args[0]), arrangement)
	}
}

func prefetchInto(cache string) rule {
	return func(t *translator, args []operand.Op) { t.emit("PRFM (%s), %s", t.pointer(args[0]), cache) }
}

// loadExtended loads elements of some bytes, and doubles their width until each fills a lane.
func loadExtended(extend encoding, elementBytes, laneBytes int) rule {
	return func(t *translator, args []operand.Op) {
		v := vectorOf(args[0])
		t.loadLow(v, args[1], neonVectorBytes/laneBytes*elementBytes)
		for width := elementBytes; width < laneBytes; width *= 2 {
			t.encode(extend.withShiftField(8*width), v, v)
		}
	}
}

// storeTruncated halves the width of the lanes until they are elements of some bytes, and stores those.
func storeTruncated(laneBytes, elementBytes int) rule {
	return func(t *translator, args []operand.Op) {
		from := vectorOf(args[1])
		for width := laneBytes / 2; width >= elementBytes; width /= 2 {
			t.encode(armXTN.inLanesOf(width), temporary, from)
			from = temporary
		}
		t.storeLow(args[0], temporary, neonVectorBytes/laneBytes*elementBytes)
	}
}

// widenFloats takes half a vector, from memory or from a register.
func widenFloats(widen encoding) rule {
	return func(t *translator, args []operand.Op) {
		to, from := vectorOf(args[0]), args[1]
		if operand.IsMem(from) {
			t.loadLow(to, from, neonVectorBytes/2)
			from = args[0]
		}
		t.encode(widen, to, vectorOf(from))
	}
}
