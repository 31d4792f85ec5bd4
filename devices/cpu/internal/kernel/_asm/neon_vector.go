package main

import (
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
)

// floatRules translate the x86 instructions on vectors of floats.
var floatRules = func() map[string]rule {
	rules := map[string]rule{
		"VCVTDQ2PS":  alike(armSCVTF),
		"VCVTPD2PSX": alike(armFCVTN.inDoubles()),
		// For NaN and beyond int32 the two give different nonsense, which no kernel uses.
		"VCVTPS2DQ": alike(armFCVTNS),
		// These are for the first lane. They leave other nonsense in the second than x86 does.
		"VDIVSD":       alike(armFDIV.inDoubles()),
		"VFNMADD231SD": alike(armFMLS.inDoubles()),
	}
	precisions := map[string]func(encoding) encoding{
		"PS": func(e encoding) encoding { return e },
		"PD": encoding.inDoubles,
	}
	for suffix, sized := range precisions {
		rules["VADD"+suffix] = alike(sized(armFADD))
		rules["VSUB"+suffix] = alike(sized(armFSUB))
		rules["VMUL"+suffix] = alike(sized(armFMUL))
		rules["VDIV"+suffix] = alike(sized(armFDIV))
		rules["VSQRT"+suffix] = alike(sized(armFSQRT))
		rules["VFMADD231"+suffix] = alike(sized(armFMLA))
		rules["VFNMADD231"+suffix] = alike(sized(armFMLS))
		rules["VFMADD213"+suffix] = multiplyDestinationAndAdd(sized(armFMLA))
		rules["VMAX"+suffix] = extreme(sized(armFCMGT), true)
		rules["VMIN"+suffix] = extreme(sized(armFCMGT), false)
		rules["VCMP"+suffix] = compareFloats(sized)
		rules["VROUND"+suffix] = roundFloats(sized)
	}
	return rules
}()

// integerRules translate those on integers and bits, and the shuffles.
var integerRules = map[string]rule{
	"VANDPS":  alike(armAND),
	"VANDNPS": swapped(armBIC),
	"VORPS":   alike(armORR),
	"VXORPS":  alike(armEOR),

	"VPADDB": onLanes(armADD, 1), "VPADDW": onLanes(armADD, 2),
	"VPADDD": onLanes(armADD, 4), "VPADDQ": onLanes(armADD, 8),
	"VPSUBB": onLanes(armSUB, 1), "VPSUBW": onLanes(armSUB, 2),
	"VPSUBD": onLanes(armSUB, 4), "VPSUBQ": onLanes(armSUB, 8),

	"VPMAXSB": onLanes(armSMAX, 1), "VPMAXSW": onLanes(armSMAX, 2), "VPMAXSD": onLanes(armSMAX, 4),
	"VPMINSB": onLanes(armSMIN, 1), "VPMINSW": onLanes(armSMIN, 2), "VPMINSD": onLanes(armSMIN, 4),
	"VPMAXUB": onLanes(armUMAX, 1), "VPMAXUW": onLanes(armUMAX, 2), "VPMAXUD": onLanes(armUMAX, 4),
	"VPMINUB": onLanes(armUMIN, 1), "VPMINUW": onLanes(armUMIN, 2), "VPMINUD": onLanes(armUMIN, 4),

	"VPCMPEQD": onLanes(armCMEQ, 4), "VPCMPEQQ": onLanes(armCMEQ, 8),
	"VPCMPGTD": onLanes(armCMGT, 4), "VPCMPGTQ": onLanes(armCMGT, 8),

	"VPMULLD":  onLanes(armMUL, 4),
	"VPMULUDQ": multiplyLowHalves,
	"SDOT":     onLanes(armSDOT, 4),

	"VPSLLD": shiftLeftBy(32), "VPSRLD": shiftRightBy(armUSHR, 32), "VPSRAD": shiftRightBy(armSSHR, 32),
	"VPSLLQ": shiftLeftBy(64), "VPSRLQ": shiftRightBy(armUSHR, 64),

	"VPSLLVD": shiftByLane(32, false), "VPSRLVD": shiftByLane(32, true),
	"VPSLLVQ": shiftByLane(64, false), "VPSRLVQ": shiftByLane(64, true),

	"VBLENDVPS": blendBySign,
	"VPTEST":    testBits,
	"VSHUFPS":   unzip,
	"VPSHUFB":   alike(armTBL), // The two agree on picks below 16.
	"VUNPCKLPD": onLanes(armZIP1, 8),
	"VUNPCKHPD": onLanes(armZIP2, 8),
	"VPALIGNR": func(t *translator, args []operand.Op) {
		const distanceField = 11
		require(immediate(args[3]) < neonVectorBytes)
		swapped(encoding{armEXT.name, armEXT.bits | uint32(immediate(args[3]))<<distanceField})(t, args)
	},
}

// signedDots is NEON's SDOT, which x86 has no instruction to stand for. To each lane of a sum it adds the dot product
// of that lane's signed bytes in two sources.
func (g *generator) signedDots(operands ...operand.Op) {
	g.Instruction(&ir.Instruction{Opcode: "SDOT", Operands: operands, Inputs: operands, Outputs: operands[2:]})
}

// alike is for an instruction that both sets have.
func alike(e encoding) rule {
	return func(t *translator, args []operand.Op) {
		var sources []vector
		for _, source := range args[1:] {
			sources = append(sources, vectorOf(source))
		}
		t.encode(e, vectorOf(args[0]), sources...)
	}
}

func onLanes(e encoding, bytes int) rule { return alike(e.inLanesOf(bytes)) }

// swapped is for one that takes its two sources in the other order.
func swapped(e encoding) rule {
	return func(t *translator, args []operand.Op) {
		t.encode(e, vectorOf(args[0]), vectorOf(args[2]), vectorOf(args[1]))
	}
}

func multiplyDestinationAndAdd(multiplyAdd encoding) rule {
	return func(t *translator, args []operand.Op) {
		result, factor, term := vectorOf(args[0]), vectorOf(args[1]), vectorOf(args[2])
		t.move(temporary, term)
		t.encode(multiplyAdd, temporary, result, factor)
		t.move(result, temporary)
	}
}

// selectByTemporary takes yes where the temporary register has ones, and no elsewhere.
func (t *translator) selectByTemporary(result, yes, no operand.Op) {
	t.encode(armBSL, temporary, vectorOf(yes), vectorOf(no))
	t.move(vectorOf(result), temporary)
}

// extreme is x86's maximum or minimum. Unlike NEON's, it gives its second operand for NaN and for two zeros.
func extreme(greater encoding, isMaximum bool) rule {
	return func(t *translator, args []operand.Op) {
		x, y := vectorOf(args[1]), vectorOf(args[2])
		if isMaximum {
			t.encode(greater, temporary, x, y)
		} else {
			t.encode(greater, temporary, y, x)
		}
		t.selectByTemporary(args[0], args[1], args[2])
	}
}

func blendBySign(t *translator, args []operand.Op) {
	result, no, yes, signs := args[0], args[1], args[2], args[3]
	t.encode(armCMLTZero.inLanesOf(floatBytes), temporary, vectorOf(signs))
	t.selectByTemporary(result, yes, no)
}

func compareFloats(sized func(encoding) encoding) rule {
	return func(t *translator, args []operand.Op) {
		result, x, y := vectorOf(args[0]), vectorOf(args[1]), vectorOf(args[2])
		switch relation(immediate(args[3])) {
		case equal:
			t.encode(sized(armFCMEQ), result, x, y)
		case notEqual:
			t.encode(sized(armFCMEQ), result, x, y)
			t.encode(armMVN, result, result)
		case less:
			t.encode(sized(armFCMGT), result, y, x)
		case lessEqual:
			t.encode(sized(armFCMGE), result, y, x)
		case unordered: // Only NaN differs from itself.
			t.encode(sized(armFCMEQ), temporary, x, x)
			t.encode(sized(armFCMEQ), result, y, y)
			t.encode(armAND, result, result, temporary)
			t.encode(armMVN, result, result)
		default:
			panic(untranslatable{})
		}
	}
}

func roundFloats(sized func(encoding) encoding) rule {
	byMode := map[rounding]encoding{toEven: armFRINTN, down: armFRINTM, up: armFRINTP, towardZero: armFRINTZ}
	return func(t *translator, args []operand.Op) {
		round, isKnown := byMode[rounding(immediate(args[2]))]
		require(isKnown)
		alike(sized(round))(t, args[:2])
	}
}

func multiplyLowHalves(t *translator, args []operand.Op) {
	t.encode(armXTN.inLanesOf(4), temporary, vectorOf(args[1]))
	t.encode(armXTN.inLanesOf(4), temporary2, vectorOf(args[2]))
	t.encode(armUMULL.inLanesOf(4), vectorOf(args[0]), temporary, temporary2)
}

func shiftLeftBy(laneBits int) rule {
	return func(t *translator, args []operand.Op) {
		distance := immediate(args[2])
		require(distance < laneBits)
		alike(armSHL.withShiftField(laneBits+distance))(t, args[:2])
	}
}

func shiftRightBy(shift encoding, laneBits int) rule {
	return func(t *translator, args []operand.Op) {
		distance := immediate(args[2])
		require(distance > 0 && distance <= laneBits)
		alike(shift.withShiftField(2*laneBits-distance))(t, args[:2])
	}
}

// shiftByLane gives 0 for a distance beyond the lane, as x86 does. NEON reads only the lowest byte of a distance, and
// shifts to the right if that is negative.
func shiftByLane(laneBits int, toRight bool) rule {
	return func(t *translator, args []operand.Op) {
		result, x, distance := vectorOf(args[0]), vectorOf(args[1]), vectorOf(args[2])
		const inRange = temporary
		t.encode(armUSHR.withShiftField(2*laneBits-log2(laneBits)), inRange, distance)
		t.encode(armCMEQZero.inLanesOf(laneBits/8), inRange, inRange)
		if toRight {
			t.encode(armNEG.inLanesOf(laneBits/8), temporary2, distance)
			distance = temporary2
		}
		t.encode(armUSHL.inLanesOf(laneBits/8), result, x, distance)
		t.encode(armAND, result, result, inRange)
	}
}

// testBits compares with zero the bits that two vectors share.
func testBits(t *translator, args []operand.Op) {
	t.encode(armAND, temporary, vectorOf(args[0]), vectorOf(args[1]))
	t.encode(armUMAXV, temporary, temporary)
	t.emit("FMOVS F%d, %s", temporary, spareRegister)
	t.setFlags("CMP", "$0", spareRegister)
}

// unzip is for the two shuffles of unzipLanes.
func unzip(t *translator, args []operand.Op) {
	shuffle, isKnown := map[int]encoding{evenLanes: armUZP1, oddLanes: armUZP2}[immediate(args[3])]
	require(isKnown)
	onLanes(shuffle, floatBytes)(t, args[:3])
}
