package client_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/tlua/tlua/devices"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
)

var planCount = flag.Int("plans", 6, "how many random programs to plan")

// openSlow returns a session on devices so slow that it pays to split the smallest tensors.
func openSlow(t *testing.T) *session {
	s, catalog := open(t, "cpu"), devices.NewCatalog(nil)
	chip, err := catalog.Chip("h100")
	s.must(err)
	chip.Flops, chip.FlopsF32 = 1e3, 1e3
	chip.MemoryBandwidth, chip.LinkBandwidth = 1e3, 1e5
	chip.Tile, chip.Multiprocessors = 4, 1
	s.must(catalog.DefineChip("slow", chip))
	backend, err := catalog.Open("slow_8")
	s.must(err)
	s.UseBackend(backend)
	return s
}

// The passes are checked here, so a plan also fails if it takes another time than it did in the search.
func TestPlannedRandomProgramsAgainstWhole(t *testing.T) {
	for seed := range uint64(*planCount) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s, r := openSlow(t), rand.New(rand.NewPCG(seed, 2))
			m, err := mesh.Parse([]string{"x=3", "x=2,y=2", "x=4"}[seed%3])
			s.must(err)
			args := list.Map(list.Range(0, 3), func(int) *client.Array {
				return s.one("random.normal", randomShape(r), map[string]any{"dtype": "f64"})
			})
			steps := 2 + r.IntN(4)
			program := func(constrained bool) func(arrays) arrays {
				forward := s.randomProgram(seed, steps, []*mesh.Mesh{m, m}, constrained)
				return func(inputs arrays) arrays { return s.gradientOf(forward, inputs) }
			}
			f := infallible(program(seed%2 == 0))
			plan, _, err := s.Plan(t.Context(), client.PlanOptions{Mesh: m}, f, args...)
			s.must(err)
			s.must(s.Seed(1))
			want := s.jit(program(false), args...)
			s.must(s.Seed(1))
			got, err := s.Planned(t.Context(), plan, f)(args)
			s.must(err)
			s.wantClose(got, want, 1e-8)
		})
	}
}
