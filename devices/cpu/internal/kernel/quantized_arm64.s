#include "textflag.h"

#define C R0
#define A R1
#define CODES R2
#define SCALES R3
#define A_STRIDE R4
#define BLOCKS R5
#define BLOCK_BYTES R6

// V0 to V3 hold the totals of the 16 columns, and V4 to V7 their integer sums over one block.
// V8 and V9 hold the codes of the row's block, and V10 its scale and its correction.
// V12 to V15 hold a line of the weights' codes, and V16 to V19 what is made of it. V30 and V31 are constants.

// Go's assembler lacks these. They take the numbers of registers, the destination last.

// SDOT adds to each lane of d the dot product of that lane's signed bytes in n with those of one lane of m.
#define SDOT(m, lane, n, d) WORD $(0x4f80e000 | ((lane)&1)<<21 | ((lane)>>1)<<11 | (m)<<16 | (n)<<5 | (d))
// FMUL_FIRST multiplies n by the first lane of m.
#define FMUL_FIRST(m, n, d) WORD $(0x4f809000 | (m)<<16 | (n)<<5 | (d))
#define SCVTF(n, d) WORD $(0x4e21d800 | (n)<<5 | (d))

// DOTS multiplies the codes in V16 to V19 by four of the row's.
#define DOTS(m, lane) \
	SDOT(m, lane, 16, 4) \
	SDOT(m, lane, 17, 5) \
	SDOT(m, lane, 18, 6) \
	SDOT(m, lane, 19, 7)

#define LOAD_LINE \
	PRFM   4096(CODES), PLDL1KEEP \
	VLD1.P 64(CODES), [V12.B16, V13.B16, V14.B16, V15.B16]

// BYTES takes a line of 8-bit codes. To flip their top bits is to subtract the code of zero.
#define BYTES(m, lane) \
	LOAD_LINE                      \
	VEOR V31.B16, V12.B16, V16.B16 \
	VEOR V31.B16, V13.B16, V17.B16 \
	VEOR V31.B16, V14.B16, V18.B16 \
	VEOR V31.B16, V15.B16, V19.B16 \
	DOTS(m, lane)

// NIBBLES takes a line of 4-bit codes.
#define NIBBLES(lane) \
	LOAD_LINE                       \
	VAND  V31.B16, V12.B16, V16.B16 \
	VAND  V31.B16, V13.B16, V17.B16 \
	VAND  V31.B16, V14.B16, V18.B16 \
	VAND  V31.B16, V15.B16, V19.B16 \
	DOTS(8, lane)                   \
	VUSHR $4, V12.B16, V16.B16      \
	VUSHR $4, V13.B16, V17.B16      \
	VUSHR $4, V14.B16, V18.B16      \
	VUSHR $4, V15.B16, V19.B16      \
	DOTS(9, lane)

#define START \
	MOVD  $40, BLOCK_BYTES  \
	MUL   BLOCK_BYTES, A_STRIDE \
	VMOVI $0, V30.B16       \
	VMOVI $0, V0.B16        \
	VMOVI $0, V1.B16        \
	VMOVI $0, V2.B16        \
	VMOVI $0, V3.B16

#define LOAD_BLOCK \
	VLD1  (A), [V8.B16, V9.B16] \
	FMOVD 32(A), F10            \
	ADD   A_STRIDE, A

#define START_SUMS(lane) \
	VDUP lane, V4.S4 \
	VDUP lane, V5.S4 \
	VDUP lane, V6.S4 \
	VDUP lane, V7.S4

// ADD_SUMS widens the bfloat16 scales by putting zeros below them, and adds the scaled sums to the totals.
#define ADD_SUMS \
	VLD1.P 32(SCALES), [V12.H8, V13.H8] \
	VZIP1  V12.H8, V30.H8, V16.H8       \
	VZIP2  V12.H8, V30.H8, V17.H8       \
	VZIP1  V13.H8, V30.H8, V18.H8       \
	VZIP2  V13.H8, V30.H8, V19.H8       \
	FMUL_FIRST(10, 16, 16)              \
	FMUL_FIRST(10, 17, 17)              \
	FMUL_FIRST(10, 18, 18)              \
	FMUL_FIRST(10, 19, 19)              \
	SCVTF(4, 4)                         \
	SCVTF(5, 5)                         \
	SCVTF(6, 6)                         \
	SCVTF(7, 7)                         \
	VFMLA  V16.S4, V4.S4, V0.S4         \
	VFMLA  V17.S4, V5.S4, V1.S4         \
	VFMLA  V18.S4, V6.S4, V2.S4         \
	VFMLA  V19.S4, V7.S4, V3.S4

// func int4PanelNEON(c []float32, a []RoundedBlock, codes []uint32, scales []uint16, aStride, blocks int)
TEXT ·int4PanelNEON(SB), NOSPLIT, $0-112
	MOVD  c_base+0(FP), C
	MOVD  a_base+24(FP), A
	MOVD  codes_base+48(FP), CODES
	MOVD  scales_base+72(FP), SCALES
	MOVD  aStride+96(FP), A_STRIDE
	MOVD  blocks+104(FP), BLOCKS
	VMOVI $0x0f, V31.B16
	START

block:
	LOAD_BLOCK
	START_SUMS(V10.S[1])
	NIBBLES(0)
	NIBBLES(1)
	NIBBLES(2)
	NIBBLES(3)
	ADD_SUMS
	SUBS $1, BLOCKS
	BNE  block

	VST1 [V0.S4, V1.S4, V2.S4, V3.S4], (C)
	RET

// func int8PanelNEON(c []float32, a []RoundedBlock, codes []uint32, scales []uint16, aStride, blocks int)
TEXT ·int8PanelNEON(SB), NOSPLIT, $0-112
	MOVD  c_base+0(FP), C
	MOVD  a_base+24(FP), A
	MOVD  codes_base+48(FP), CODES
	MOVD  scales_base+72(FP), SCALES
	MOVD  aStride+96(FP), A_STRIDE
	MOVD  blocks+104(FP), BLOCKS
	VMOVI $0x80, V31.B16
	START

block:
	LOAD_BLOCK
	START_SUMS(V30.S[0])
	BYTES(8, 0)
	BYTES(8, 1)
	BYTES(8, 2)
	BYTES(8, 3)
	BYTES(9, 0)
	BYTES(9, 1)
	BYTES(9, 2)
	BYTES(9, 3)
	ADD_SUMS
	SUBS $1, BLOCKS
	BNE  block

	VST1 [V0.S4, V1.S4, V2.S4, V3.S4], (C)
	RET
