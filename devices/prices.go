package devices

import (
	"fmt"
	"math"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/graph"
)

// Prices are a script's own prices for the work of a chip. Either may be nil. Each is given the usual price: the one
// that the chip's figures give, or NaN seconds for a chip that is neither a GPU nor a TPU.
type Prices struct {
	Compute     func(k sim.Kernel, usual float64) (float64, error)
	Communicate func(t sim.Traffic, usual sim.TrafficCost) (sim.TrafficCost, error)
}

func (p Prices) areGiven() bool { return p.Compute != nil || p.Communicate != nil }

// repricedModel is a model with a script's prices in place of its own.
type repricedModel struct {
	sim.Model
	prices Prices
	chip   string
}

func (m repricedModel) Compute(k sim.Kernel) float64 {
	usual := m.Model.Compute(k)
	if m.prices.Compute == nil {
		return usual
	}
	seconds, err := m.prices.Compute(k, usual)
	m.check(err, k)
	return seconds
}

func (m repricedModel) Communicate(t sim.Traffic) sim.TrafficCost {
	usual := m.Model.Communicate(t)
	if m.prices.Communicate == nil {
		return usual
	}
	cost, err := m.prices.Communicate(t, usual)
	m.check(err, t)
	return cost
}

// check fails the prediction, as a [checkedModel] does.
func (m repricedModel) check(err error, work fmt.Stringer) {
	if err != nil {
		panic(&graph.Error{Err: fmt.Errorf("chip %s cannot price %v: %w", m.chip, work, err)})
	}
}

// unpricedModel has a data sheet and no prices.
type unpricedModel struct{ spec sim.Spec }

func (m unpricedModel) Spec() sim.Spec           { return m.spec }
func (unpricedModel) Compute(sim.Kernel) float64 { return math.NaN() }
func (unpricedModel) Communicate(sim.Traffic) sim.TrafficCost {
	return sim.TrafficCost{Seconds: math.NaN()}
}
