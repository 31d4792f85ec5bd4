package main

import (
	"fmt"
	"strings"
)

// An encoding is a NEON instruction without its registers. Go's assembler lacks most of them, so they are written as
// words. The bits are from the Arm Architecture Reference Manual, for lanes of float32 or of bytes.
type encoding struct {
	name string
	bits uint32
}

var (
	armFADD   = encoding{"FADD", 0x4e20d400}
	armFSUB   = encoding{"FSUB", 0x4ea0d400}
	armFMUL   = encoding{"FMUL", 0x6e20dc00}
	armFDIV   = encoding{"FDIV", 0x6e20fc00}
	armFMLA   = encoding{"FMLA", 0x4e20cc00}
	armFMLS   = encoding{"FMLS", 0x4ea0cc00}
	armFSQRT  = encoding{"FSQRT", 0x6ea1f800}
	armFCMEQ  = encoding{"FCMEQ", 0x4e20e400}
	armFCMGE  = encoding{"FCMGE", 0x6e20e400}
	armFCMGT  = encoding{"FCMGT", 0x6ea0e400}
	armFRINTN = encoding{"FRINTN", 0x4e218800}
	armFRINTM = encoding{"FRINTM", 0x4e219800}
	armFRINTP = encoding{"FRINTP", 0x4ea18800}
	armFRINTZ = encoding{"FRINTZ", 0x4ea19800}
	armFCVTNS = encoding{"FCVTNS", 0x4e21a800}
	armSCVTF  = encoding{"SCVTF", 0x4e21d800}
	armFCVTL  = encoding{"FCVTL", 0x0e217800} // from float16
	armFCVTN  = encoding{"FCVTN", 0x0e216800} // to float16

	armAND = encoding{"AND", 0x4e201c00}
	armBIC = encoding{"BIC", 0x4e601c00}
	armORR = encoding{"ORR", 0x4ea01c00}
	armEOR = encoding{"EOR", 0x6e201c00}
	armBSL = encoding{"BSL", 0x6e601c00}
	armMVN = encoding{"MVN", 0x6e205800}

	armADD      = encoding{"ADD", 0x4e208400}
	armSUB      = encoding{"SUB", 0x6e208400}
	armMUL      = encoding{"MUL", 0x4e209c00}
	armNEG      = encoding{"NEG", 0x6e20b800}
	armUMULL    = encoding{"UMULL", 0x2e20c000}
	armSDOT     = encoding{"SDOT", 0x4e009400}
	armSMAX     = encoding{"SMAX", 0x4e206400}
	armSMIN     = encoding{"SMIN", 0x4e206c00}
	armUMAX     = encoding{"UMAX", 0x6e206400}
	armUMIN     = encoding{"UMIN", 0x6e206c00}
	armUMAXV    = encoding{"UMAXV", 0x6e30a800}
	armCMEQ     = encoding{"CMEQ", 0x6e208c00}
	armCMGT     = encoding{"CMGT", 0x4e203400}
	armCMEQZero = encoding{"CMEQ #0", 0x4e209800}
	armCMLTZero = encoding{"CMLT #0", 0x4e20a800}

	armSHL  = encoding{"SHL", 0x4f005400}
	armSSHR = encoding{"SSHR", 0x4f000400}
	armUSHR = encoding{"USHR", 0x6f000400}
	armUSHL = encoding{"USHL", 0x6e204400}
	armSXTL = encoding{"SXTL", 0x0f00a400}
	armUXTL = encoding{"UXTL", 0x2f00a400}
	armXTN  = encoding{"XTN", 0x0e212800}

	armUZP1 = encoding{"UZP1", 0x4e001800}
	armUZP2 = encoding{"UZP2", 0x4e005800}
	armZIP1 = encoding{"ZIP1", 0x4e003800}
	armZIP2 = encoding{"ZIP2", 0x4e007800}
	armTBL  = encoding{"TBL", 0x4e000000}
	armEXT  = encoding{"EXT", 0x6e000000}
)

// inDoubles is for an instruction on floats.
func (e encoding) inDoubles() encoding { return encoding{e.name, e.bits | 1<<22} }

// inLanesOf is for an instruction on integers of some bytes.
func (e encoding) inLanesOf(bytes int) encoding {
	return encoding{e.name, e.bits | uint32(log2(bytes))<<22}
}

// withShiftField sets the field that holds both the width of the lanes and a distance. For lanes of 32 bits, a shift
// by 5 is 32 + 5 to the left, and 64 - 5 to the right.
func (e encoding) withShiftField(field int) encoding {
	return encoding{e.name, e.bits | uint32(field)<<16}
}

// encode emits an instruction with one or two sources.
func (t *translator) encode(e encoding, to vector, sources ...vector) {
	sourceFields := [...]int{5, 16}
	word, names := e.bits|uint32(to), []string{fmt.Sprint("V", to)}
	for i, source := range sources {
		word |= uint32(source) << sourceFields[i]
		names = append(names, fmt.Sprint("V", source))
	}
	t.emit("WORD $%#08x // %s %s", word, e.name, strings.Join(names, ", "))
}

func (t *translator) move(to, from vector) {
	if to != from {
		t.emit("VMOV V%d.B16, V%d.B16", from, to)
	}
}
