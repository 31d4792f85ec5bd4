package datafile

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tlua/tlua/runtime/tensor"
)

// numbers reads the numbers of one table, all of which must have the same decimal mark.
type numbers struct {
	TableOptions
	valueRange
	// mark is that of the first number that has one, and example is that number.
	mark, example string
	// isProven says that some number had the mark where it could not be grouping thousands.
	isProven bool
}

const askForDecimal = `give decimal = "." or ","`

// read returns the value of a cell, which is sure to fit the dtype.
func (n *numbers) read(cell string) (float64, error) {
	numeral, mark := cell, ""
	if n.Decimal != "" {
		numeral = ungrouped(cell, n.Decimal)
	}
	if strings.IndexByte(numeral, '.') >= 0 {
		mark = "."
	} else if strings.IndexByte(numeral, ',') >= 0 {
		whole, fraction, _ := strings.Cut(numeral, ",")
		numeral, mark = whole+"."+fraction, ","
	}
	value, err := strconv.ParseFloat(numeral, 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		return n.word(cell)
	}
	if n.Decimal == "" && mark != "" {
		if err := n.noteMark(cell, mark); err != nil {
			return 0, err
		}
	}
	if !n.holds(value) {
		return 0, fmt.Errorf("%.40s does not fit %v", cell, n.DType)
	}
	// Times and ids would lose their last digits. A number with an exponent has had them left out already.
	const wholeInF32 = 1 << 24
	isRounded := math.Abs(value) > wholeInF32 && float64(float32(value)) != value && !strings.ContainsAny(cell, "eE")
	if isRounded && n.KeepDigits {
		return 0, fmt.Errorf(`f32 would change %.40s to %.0f; give dtype = "f64", or "f32" to accept that`,
			cell, float32(value))
	}
	return value, nil
}

// ungrouped takes the marks between thousands out of a number, or returns "" if they are in the wrong places.
func ungrouped(cell, decimal string) string {
	thousands := strings.Trim(".,", decimal)
	whole, fraction, _ := strings.Cut(cell, decimal)
	if strings.Contains(fraction, thousands) || strings.Contains(whole, thousands) && !isGrouped(whole, thousands) {
		return ""
	}
	return strings.ReplaceAll(cell, thousands, "")
}

// isGrouped reports whether a mark parts a whole number into thousands, as in "-12,345".
func isGrouped(number, mark string) bool {
	lead, rest, _ := strings.Cut(strings.TrimLeft(number, "+-"), mark)
	for group := range strings.SplitSeq(rest, mark) {
		if len(group) != 3 || strings.ContainsAny(group, "eE") {
			return false
		}
	}
	return 1 <= len(lead) && len(lead) <= 3 && lead[0] != '0'
}

func (n *numbers) noteMark(cell, mark string) error {
	if n.mark == "" {
		n.mark, n.example = mark, cell
	}
	if mark != n.mark {
		const problem = "%.40q and the earlier %.40q have different decimal marks; if one mark groups thousands, %s"
		return fmt.Errorf(problem, cell, n.example, askForDecimal)
	}
	n.isProven = n.isProven || !isGrouped(cell, mark)
	return nil
}

// checkMark is for the end of a table. A point needs no proof, except where semicolons suggest decimal commas.
func (n *numbers) checkMark(separator rune) error {
	isInDoubt := n.mark == "," || n.mark == "." && separator == ';'
	if isInDoubt && !n.isProven {
		return fmt.Errorf("the mark in %q could be decimal or group thousands; %s", n.example, askForDecimal)
	}
	return nil
}

// word returns the value of a cell that is not a numeral.
func (n *numbers) word(cell string) (float64, error) {
	lower := strings.ToLower(cell)
	isMissing := slices.Contains([]string{"", "na", "n/a", "#n/a", "nan", "null", "none", "?"}, lower)
	marks := strings.Count(cell, ".") + strings.Count(cell, ",")
	hasSeveralMarks := marks > 1 && strings.Trim(cell, "0123456789+-.,") == ""
	switch {
	case lower == "true":
		return 1, nil
	case lower == "false":
		return 0, nil
	case isMissing && n.Missing != nil:
		return *n.Missing, nil
	case cell == "":
		return 0, errors.New("the cell is empty; the option missing gives such cells a value")
	case isMissing:
		return 0, fmt.Errorf("%q is not a number; the option missing gives such cells a value", cell)
	case hasSeveralMarks && n.Decimal == "":
		return 0, fmt.Errorf("%.40q is not a number; if its marks group thousands, %s", cell, askForDecimal)
	}
	return 0, fmt.Errorf("%.40q is not a number; for words, see the options columns, categories and text", cell)
}

// valueRange is the values that a dtype holds. A float may round them, and an integer may not.
type valueRange struct {
	low, high float64
	isWhole   bool
}

func rangeOf(d tensor.DType) valueRange {
	const largestExact = 1<<53 - 1 // A value comes through a float64.
	count := math.Ldexp(1, 8*d.Size())
	switch {
	case d.IsFloat():
		return valueRange{-d.MaxFinite(), d.MaxFinite(), false}
	case d.IsUnsigned():
		return valueRange{0, min(count-1, largestExact), true}
	}
	return valueRange{max(-count/2, -largestExact), min(count/2-1, largestExact), true}
}

func (r valueRange) holds(value float64) bool {
	isOutside := value < r.low || value > r.high
	return !isOutside && (!r.isWhole || value == math.Trunc(value))
}
