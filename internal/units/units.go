// Package units writes quantities for people.
package units

import (
	"strconv"

	"github.com/dustin/go-humanize"
)

// Bytes writes a size in decimal units, like "1.5 GB".
func Bytes(n float64) string { return humanize.SIWithDigits(round(n), 2, "B") }

// Seconds writes a time, like "12.3 ms".
func Seconds(s float64) string {
	if s >= 1 {
		return humanize.FtoaWithDigits(round(s), 2) + " s"
	}
	return humanize.SIWithDigits(round(s), 2, "s")
}

// Flops writes a count of operations, like "4.2 TFLOP".
func Flops(n float64) string { return humanize.SIWithDigits(round(n), 2, "FLOP") }

// Count writes a number with a decimal prefix, like "8.03 G".
func Count(n float64) string { return humanize.SIWithDigits(round(n), 2, "") }

// round keeps three significant digits.
func round(x float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'e', 2, 64), 64)
	return rounded
}
