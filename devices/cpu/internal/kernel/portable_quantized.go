package kernel

import "math"

var portableQuantized = quantizedKernels{
	roundBlocks: roundPortable,
	int4:        formatKernels{quantize: Int4.quantizePortable, strips: Int4.portableStrips()},
	int8:        formatKernels{quantize: Int8.quantizePortable, strips: Int8.portableStrips()},
}

func roundEven(x float32) float32 { return float32(math.RoundToEven(float64(x))) }

func magnitude(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ (1 << 31)) }

func fromBF16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }

func roundPortable(dst []RoundedBlock, x []float32, dstStride, zeroCode int) {
	for b := range len(x) / BlockLength {
		block, rounded := x[b*BlockLength:][:BlockLength], &dst[b*dstStride]
		var largest float32
		for _, v := range block {
			largest = max(largest, magnitude(v))
		}
		rounded.Scale, rounded.Correction = max(largest/math.MaxInt8, smallestScale), 0
		if largest > math.MaxFloat32 {
			rounded.Scale = float32(math.NaN())
		}
		for i, v := range block {
			rounded.Codes[i] = int8(roundEven(v / rounded.Scale))
			rounded.Correction -= int32(zeroCode) * int32(rounded.Codes[i])
		}
	}
}

// place returns the word of a block that has the code of a row, and its lowest bit. With 4 bits, row 22 is at 1, 20.
func (f Format) place(row int) (word, shift int) {
	quad := row / 4
	return quad % int(f), row%4*8 + quad/int(f)*4
}

// nearest rounds a multiple of the scale to the signed codes that there are.
func (f Format) nearest(steps float32) float32 {
	zeroCode := float32(f.ZeroCode())
	return min(max(roundEven(steps), -zeroCode), zeroCode-1)
}

func (f Format) quantizePortable(codes []uint32, scales []uint16, x []float32) {
	clear(codes)
	for at := range scales {
		block, column := at/PanelColumns, at%PanelColumns
		var weights [BlockLength]float32
		for i := range weights {
			weights[i] = x[(block*BlockLength+i)*PanelColumns+column]
		}
		scales[at] = f.scaleOf(&weights)
		inverse := 1 / fromBF16(scales[at])
		for i, weight := range weights {
			word, shift := f.place(i)
			code := uint8(int(f.nearest(weight*inverse)) + f.ZeroCode())
			codes[(block*int(f)+word)*PanelColumns+column] |= uint32(code) << shift
		}
	}
}

func (f Format) scaleOf(weights *[BlockLength]float32) uint16 {
	highest, lowest := weights[0], weights[0]
	for _, weight := range weights {
		highest, lowest = max(highest, weight), min(lowest, weight)
	}
	extreme := pick(highest+lowest > 0, highest, lowest)
	if magnitude(extreme) < smallestScale {
		extreme = smallestScale
	}
	return bfloat16(extreme / -float32(f.ZeroCode()))
}

func (f Format) portableStrips() []quantizedStripFunc {
	strips := make([]quantizedStripFunc, MaxStripRows)
	for i := range strips {
		rows := i + 1
		strips[i] = func(c []float32, a []RoundedBlock, codes []uint32, scales []uint16, cStride, blocks, panels int) {
			for panel := range panels {
				first := panel * blocks * PanelColumns
				for row := range rows {
					sums := c[row*cStride+panel*PanelColumns:]
					f.panelPortable(sums, a[row:], codes[first*int(f):], scales[first:], rows, blocks)
				}
			}
		}
	}
	return strips
}

// panelPortable computes one row of C for one panel. The row's blocks are aStride apart in a.
func (f Format) panelPortable(c []float32, a []RoundedBlock, codes []uint32, scales []uint16, aStride, blocks int) {
	clear(c[:PanelColumns])
	mask := uint32(1)<<f - 1
	for b := range blocks {
		block := &a[b*aStride]
		var sums [PanelColumns]int32
		for row := 0; row < BlockLength; row += 4 {
			word, shift := f.place(row)
			x := block.Codes[row:][:4]
			for column, four := range codes[(b*int(f)+word)*PanelColumns:][:PanelColumns] {
				four >>= shift
				sums[column] += int32(four&mask)*int32(x[0]) + int32(four>>8&mask)*int32(x[1]) +
					int32(four>>16&mask)*int32(x[2]) + int32(four>>24&mask)*int32(x[3])
			}
		}
		for column, sum := range sums {
			c[column] += float32(sum+block.Correction) * (fromBF16(scales[b*PanelColumns+column]) * block.Scale)
		}
	}
}
