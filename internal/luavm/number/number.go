// Package number converts and computes Lua numbers as PUC Lua 5.1 does with C's library.
package number

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// Format returns x as C's %.14g writes it.
func Format(x float64) string {
	switch {
	case x == 0 && math.Signbit(x):
		return "-0"
	case math.Abs(x) < 1e14 && x == math.Trunc(x):
		return strconv.FormatInt(int64(x), 10)
	case math.IsInf(x, 1):
		return "inf"
	case math.IsInf(x, -1):
		return "-inf"
	case math.IsNaN(x) && math.Signbit(x):
		return "-nan"
	case math.IsNaN(x):
		return "nan"
	}
	return strconv.FormatFloat(x, 'g', 14, 64)
}

// Space is the characters that C counts as white space.
const Space = " \t\n\v\f\r"

// Parse reads a decimal or hexadecimal number with optional space around it.
func Parse(text string) (float64, bool) {
	digits, negative := CutSign(strings.Trim(text, Space))
	// Go allows underscores; C does not.
	hasSecondSign := strings.HasPrefix(digits, "+") || strings.HasPrefix(digits, "-")
	if hasSecondSign || strings.Contains(digits, "_") {
		return 0, false
	}
	if _, hex := CutHexPrefix(digits); hex && !strings.ContainsAny(digits, "pP") {
		digits += "p0" // Go wants an exponent.
	}
	x, err := strconv.ParseFloat(digits, 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, false
	}
	if negative {
		x = -x
	}
	return x, true
}

// CutSign removes one leading sign and reports whether it was a minus.
func CutSign(text string) (rest string, negative bool) {
	if rest, ok := strings.CutPrefix(text, "-"); ok {
		return rest, true
	}
	return strings.TrimPrefix(text, "+"), false
}

// CutHexPrefix removes a leading 0x or 0X and reports whether there was one.
func CutHexPrefix(text string) (rest string, found bool) {
	if len(text) >= 2 && strings.EqualFold(text[:2], "0x") {
		return text[2:], true
	}
	return text, false
}
