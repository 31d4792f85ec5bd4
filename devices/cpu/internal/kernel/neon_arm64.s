#include "textflag.h"

#define SUMS R0
#define A R1
#define B R2
#define A_ROW R3
#define A_COL R4
#define B_STRIDE R5
#define ROWS R6
#define K R7
#define ELEMENT R8

// ROW adds the next element of a column of A, times the row of B in V24 to V27, to four sums.
#define ROW(s0, s1, s2, s3) \
	VLD1R (ELEMENT), [V28.S4]    \
	ADD   A_ROW, ELEMENT         \
	VFMLA V24.S4, V28.S4, s0.S4  \
	VFMLA V25.S4, V28.S4, s1.S4  \
	VFMLA V26.S4, V28.S4, s2.S4  \
	VFMLA V27.S4, V28.S4, s3.S4

#define STOP_AFTER(count) \
	CMP $count, ROWS \
	BEQ next

// func tileNEON(sums *neonTile, a, b *float32, aRow, aCol, bStride, rows, k int)
TEXT ·tileNEON(SB), NOSPLIT, $0-64
	MOVD sums+0(FP), SUMS
	MOVD a+8(FP), A
	MOVD b+16(FP), B
	MOVD aRow+24(FP), A_ROW
	MOVD aCol+32(FP), A_COL
	MOVD bStride+40(FP), B_STRIDE
	MOVD rows+48(FP), ROWS
	MOVD k+56(FP), K
	LSL  $2, A_ROW
	LSL  $2, A_COL
	LSL  $2, B_STRIDE

	MOVD   SUMS, ELEMENT
	VLD1.P 64(ELEMENT), [V0.S4, V1.S4, V2.S4, V3.S4]
	VLD1.P 64(ELEMENT), [V4.S4, V5.S4, V6.S4, V7.S4]
	VLD1.P 64(ELEMENT), [V8.S4, V9.S4, V10.S4, V11.S4]
	VLD1.P 64(ELEMENT), [V12.S4, V13.S4, V14.S4, V15.S4]
	VLD1.P 64(ELEMENT), [V16.S4, V17.S4, V18.S4, V19.S4]
	VLD1   (ELEMENT), [V20.S4, V21.S4, V22.S4, V23.S4]

term:
	VLD1 (B), [V24.S4, V25.S4, V26.S4, V27.S4]
	MOVD A, ELEMENT
	ROW(V0, V1, V2, V3)
	STOP_AFTER(1)
	ROW(V4, V5, V6, V7)
	STOP_AFTER(2)
	ROW(V8, V9, V10, V11)
	STOP_AFTER(3)
	ROW(V12, V13, V14, V15)
	STOP_AFTER(4)
	ROW(V16, V17, V18, V19)
	STOP_AFTER(5)
	ROW(V20, V21, V22, V23)

next:
	ADD  A_COL, A
	ADD  B_STRIDE, B
	SUBS $1, K
	BNE  term

	VST1.P [V0.S4, V1.S4, V2.S4, V3.S4], 64(SUMS)
	VST1.P [V4.S4, V5.S4, V6.S4, V7.S4], 64(SUMS)
	VST1.P [V8.S4, V9.S4, V10.S4, V11.S4], 64(SUMS)
	VST1.P [V12.S4, V13.S4, V14.S4, V15.S4], 64(SUMS)
	VST1.P [V16.S4, V17.S4, V18.S4, V19.S4], 64(SUMS)
	VST1   [V20.S4, V21.S4, V22.S4, V23.S4], (SUMS)
	RET
