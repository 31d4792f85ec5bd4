package kernel

import "golang.org/x/sys/cpu"

// A tile of this many rows and columns takes 24 of the 32 vector registers.
const (
	neonRows    = 6
	neonColumns = 16
)

type neonTile = [neonRows * neonColumns]float32

// simdLevels returns NEON, which every arm64 processor has.
func simdLevels() []*level {
	neon := portable
	neon.name, neon.f32.panelWidth = "neon", neonColumns
	for i := range neon.f32.strips {
		neon.f32.strips[i] = stripNEON(i + 1)
	}
	if cpu.ARM64.HasASIMDDP {
		neon.quantized.int4.strips = quantizedStrips(Int4, int4PanelNEON)
		neon.quantized.int8.strips = quantizedStrips(Int8, int8PanelNEON)
	}
	return []*level{&neon}
}

// tileNEON adds the product of a rows×k A and a k×neonColumns B to sums, one term after another.
//
//go:noescape
func tileNEON(sums *neonTile, a, b *float32, aRow, aCol, bStride, rows, k int)

// These are a [panelFunc] each.

//go:noescape
func int4PanelNEON(c []float32, a []RoundedBlock, codes []uint32, scales []uint16, aStride, blocks int)

//go:noescape
func int8PanelNEON(c []float32, a []RoundedBlock, codes []uint32, scales []uint16, aStride, blocks int)

func stripNEON(rows int) stripFunc[float32, float32] {
	return func(c, a, b []float32, cStride, aRow, aCol, bStride, panelGap, _, k, n int, accumulate bool) {
		for j, panel := 0, 0; j < n; j, panel = j+neonColumns, panel+neonColumns+panelGap {
			for top := 0; top < rows; top += neonRows {
				var sums neonTile
				height, width := min(neonRows, rows-top), min(neonColumns, n-j)
				if width == neonColumns {
					tileNEON(&sums, &a[top*aRow], &b[panel], aRow, aCol, bStride, height, k)
				} else {
					narrowTileNEON(&sums, a[top*aRow:], b[panel:], aRow, aCol, bStride, height, k, width)
				}
				for i := range height {
					for col, sum := range sums[i*neonColumns:][:width] {
						update(&c[(top+i)*cStride+j+col], sum, accumulate)
					}
				}
			}
		}
	}
}

// narrowTileNEON pads a copy of B, since NEON cannot mask a load.
func narrowTileNEON(sums *neonTile, a, b []float32, aRow, aCol, bStride, rows, k, width int) {
	const depth = 32
	var padded [depth * neonColumns]float32
	for l := 0; l < k; l += depth {
		terms := min(depth, k-l)
		copyRowsPortable(padded[:], neonColumns, b[l*bStride:], bStride, terms, width)
		tileNEON(sums, &a[l*aCol], &padded[0], aRow, aCol, neonColumns, rows, terms)
	}
}
