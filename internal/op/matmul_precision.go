package op

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/spell"
)

// Rounding is what a product lets an accelerator do to its factors. It changes a prediction and an export. On this
// machine every bit is kept, as XLA keeps them on a CPU.
type Rounding struct {
	// Precision, unless zero, is the format that the factors may be rounded to.
	Precision sim.Format `listing:"omitzero"`
	// Algorithm, unless zero, is the format that an imported program has its factors multiplied in, so many Passes
	// over. It changes only a prediction.
	Algorithm sim.Format `listing:"omitzero"`
	Passes    int        `listing:"omitzero"`
	// roundedAlready says that other products have rounded both factors.
	roundedAlready bool
}

var precisions = []sim.Format{sim.TF32, sim.FastF32, sim.FP8, sim.Int8, sim.FP4}

const precisionDoc = ` precision lets an accelerator round the factors, here and in the gradient, to "tf32", ` +
	`"f32_fast", "fp8", "int8" or "fp4". It changes predictions, and not the values on this machine.`

// rounding reads the argument precision.
func (c *call) rounding() Rounding {
	if !c.has("precision") {
		return Rounding{}
	}
	name, names := c.text("precision"), list.Map(precisions, sim.Format.String)
	i := slices.Index(names, name)
	if i < 0 {
		c.Fail("%w", spell.Unknown("precision", name, names))
	}
	return Rounding{Precision: precisions[i]}
}

// ofWeightGradient is for the gradient of the second factor, which multiplies the first by the gradient of the result.
// The forward product has rounded the one, and the other half of the gradient the other.
func (r Rounding) ofWeightGradient() Rounding {
	r.roundedAlready = r.Precision != 0
	return r
}

// WorkPerFlop makes a product [graph.Redundant].
func (r Rounding) WorkPerFlop() float64 { return float64(max(r.Passes, 1)) }

// applyTo adds the rounding to the cost of a product.
func (r Rounding) applyTo(cost sim.Cost) sim.Cost {
	cost.Precision = cmp.Or(r.Algorithm, r.Precision)
	cost.RoundedAlready = r.roundedAlready || r.Algorithm != 0
	return cost
}
