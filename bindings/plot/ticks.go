package plot

import (
	"math"
	"strconv"

	"gonum.org/v1/plot"
)

// roundStep returns the least of 1, 2 or 5 times a power of ten that cuts a length into at most 8 parts:
// 20 for 100, and 0.5 for 3.
func roundStep(length float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(length/8)))
	for _, factor := range []float64{1, 2, 5} {
		if length/(factor*power) <= 8 {
			return factor * power
		}
	}
	return 10 * power
}

// roundTicks marks the multiples of a round step.
func roundTicks(low, high float64) (ticks []plot.Tick) {
	step := roundStep(high - low)
	for i := math.Ceil(low / step); i*step <= high+step*1e-9; i++ {
		ticks = append(ticks, tick(min(i*step, high)))
	}
	return ticks
}

// logTicks marks powers of ten and, over a few of them, their doubles and halves.
func logTicks(low, high float64) (ticks []plot.Tick) {
	decades := math.Log10(high) - math.Log10(low)
	if decades < 1 {
		return roundTicks(low, high)
	}
	factors, step := []float64{1}, max(roundStep(decades), 1)
	if decades < 3 {
		factors = []float64{1, 2, 5}
	}
	for exponent := math.Floor(math.Log10(low)/step) * step; math.Pow(10, exponent) <= high; exponent += step {
		for _, factor := range factors {
			if value := factor * math.Pow(10, exponent); value >= low && value <= high {
				ticks = append(ticks, tick(value))
			}
		}
	}
	return ticks
}

// tick leaves out the digits that rounding has touched, and the sign of zero.
func tick(value float64) plot.Tick {
	return plot.Tick{Value: value, Label: strconv.FormatFloat(value+0, 'g', 12, 64)}
}
