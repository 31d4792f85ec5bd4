package devices

import (
	"cmp"
	"fmt"
	"math"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/graph"
)

// checkedModel stands between the simulator and a model that a host or a script wrote. A price that makes no sense,
// or a panic, fails the prediction as a pass fails: with a [graph.Error].
type checkedModel struct {
	backend string
	model   sim.Model
	spec    sim.Spec
}

func newCheckedModel(backend string, model sim.Model) (checked sim.Model, err error) {
	defer graph.Catch(&err)
	m := &checkedModel{backend: backend, model: model}
	defer m.blamePanic()
	m.spec = model.Spec()
	if err := m.spec.Check(); err != nil {
		return nil, fmt.Errorf("the cost model of %s: %w", backend, err)
	}
	return m, nil
}

func (m *checkedModel) Spec() sim.Spec { return m.spec }

func (m *checkedModel) Compute(k sim.Kernel) float64 {
	defer m.blamePanic()
	seconds := m.model.Compute(k)
	m.checkSeconds(seconds, k)
	return seconds
}

func (m *checkedModel) Communicate(t sim.Traffic) sim.TrafficCost {
	defer m.blamePanic()
	cost := m.model.Communicate(t)
	m.checkSeconds(cost.Seconds, t)
	if isShare := cost.Drag >= 0 && cost.Drag <= 1; !isShare {
		m.fail("gives a drag of %v for %v; a drag is a share from 0 to 1", cost.Drag, t)
	}
	cost.Link = cmp.Or(cost.Link, "link")
	return cost
}

// longestPrice keeps the sums and products of prices finite. It is over a million years.
const longestPrice = 1e14

func (m *checkedModel) checkSeconds(seconds float64, work fmt.Stringer) {
	switch {
	case math.IsNaN(seconds):
		m.fail("has no price for %v: it gives NaN", work)
	case seconds < 0 || seconds > longestPrice:
		m.fail("gives %v seconds for %v; a price is from 0 to %g", seconds, work, longestPrice)
	}
}

func (m *checkedModel) fail(format string, args ...any) {
	panic(&graph.Error{Err: fmt.Errorf("the cost model of %s %s", m.backend, fmt.Sprintf(format, args...))})
}

// blamePanic is deferred around a call of the model.
func (m *checkedModel) blamePanic() {
	switch failure := recover().(type) {
	case nil:
	case *graph.Error:
		panic(failure)
	default:
		m.fail("panicked: %v", failure)
	}
}
