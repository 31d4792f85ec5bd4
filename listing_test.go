package tlua_test

//go:generate go test -run TestKeptCompositesEvaluateAndSettingsStay -record

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

var record = flag.Bool("record", false, "add the settings of new ops to settings.txt")

// compositeDevice asks for every composite whole and then leaves it to Eval. It notes the nodes that it sees.
type compositeDevice struct {
	multiplier
	sync.Mutex
	nodes []device.Node
}

func (d *compositeDevice) Compile(g device.Graph) (device.Program, error) {
	listing, err := g.List(list.Map(g.(eval.Graph).Nodes, func(n *graph.Node) string { return n.Op.Name() })...)
	d.Lock()
	defer d.Unlock()
	d.nodes = append(d.nodes, listing.Nodes...)
	return program{&d.multiplier, listing}, err
}

// sampleResults runs each sample of each op on a device, and the gradient of the sum of a floating first result.
func sampleResults(t *testing.T, d device.Device) map[string][][]float64 {
	board := device.Backend{Name: "board", Kind: "npu", Count: 1, Device: d}
	c, err := client.New(client.Options{Backend: "board", Devices: []device.Backend{board}})
	must(t, err)
	defer c.Close()
	values, random := map[string][][]float64{}, rand.New(rand.NewPCG(1, 2))
	isFloat := func(a *client.Array) bool { return a.Type().DType.IsFloat() }
	for _, name := range op.Names() {
		def, _ := op.Lookup(name)
		for _, sample := range def.Samples {
			var inputs []*client.Array
			op.Fill(sample, func(s op.Sample) any {
				a, err := c.Put(s.Tensor(random, tensor.F32))
				must(t, err)
				inputs = append(inputs, a)
				return nil
			})
			call := func(inputs []*client.Array) ([]*client.Array, error) {
				args := op.Fill(sample, func(op.Sample) any {
					next := inputs[0]
					inputs = inputs[1:]
					return next
				})
				return c.Call(t.Context(), name, args...)
			}
			results, err := call(inputs)
			must(t, err)
			if len(inputs) > 0 && isFloat(inputs[0]) && isFloat(results[0]) {
				_, gradients, err := c.Grad(t.Context(), func(first []*client.Array) ([]*client.Array, error) {
					results, err := call(append(first, inputs[1:]...))
					must(t, err)
					return c.Call(t.Context(), "sum", results[0])
				}, inputs[0])
				must(t, err)
				results = append(results, gradients...)
			}
			for _, a := range results {
				x, err := c.Fetch(t.Context(), a)
				must(t, err)
				values[name] = append(values[name], x.Floats())
			}
		}
	}
	return values
}

func TestKeptCompositesEvaluateAndSettingsStay(t *testing.T) {
	chip := &compositeDevice{}
	decomposed, kept := sampleResults(t, &multiplier{}), sampleResults(t, chip)
	if diff := cmp.Diff(decomposed, kept, cmpopts.EquateApprox(1e-6, 1e-6), cmpopts.EquateNaNs()); diff != "" {
		t.Errorf("with composites decomposed (-) and kept (+):\n%s", diff)
	}
	lines := map[string]bool{}
	for _, n := range chip.nodes {
		for key, value := range n.Settings {
			lines[fmt.Sprintf("%s %s %T\n", n.Op, key, value)] = true
		}
	}
	// Hosts' devices rely on each line, so lines may be added, but none may change.
	const file = "tests/testdata/settings.txt"
	want, err := os.ReadFile(file)
	must(t, err)
	if *record {
		for line := range strings.Lines(string(want)) {
			if !lines[line] {
				t.Fatalf("the setting %q is gone", line)
			}
		}
		want = []byte(strings.Join(slices.Sorted(maps.Keys(lines)), ""))
		must(t, os.WriteFile(file, want, 0o666))
	}
	if diff := cmp.Diff(string(want), strings.Join(slices.Sorted(maps.Keys(lines)), "")); diff != "" {
		t.Errorf("the settings of ops were (-) and are (+); go generate ./... adds new ones:\n%s", diff)
	}
}

func TestSettingsHoldTheArguments(t *testing.T) {
	chip := &compositeDevice{}
	backend := device.Backend{Name: "board", Kind: "npu", Count: 1, Device: chip}
	rt := open(t, tlua.WithDevice(backend), tlua.WithBackend("board"))
	run(t, rt, "tl.ones { 2, 3, 4 }:transpose { 2, 0, 1 }:log_softmax(-2):rms_norm(nil, { eps = 0.5 }):sum { 0, 2 }")
	got := map[string]map[string]any{}
	for _, n := range chip.nodes {
		got[n.Op] = n.Settings
	}
	for name, want := range map[string]map[string]any{
		"transpose": {"perm": []int{2, 0, 1}}, "softmax": {"axis": 1, "log": true},
		"norm": {"center": false, "eps": 0.5}, "reduce_sum": {"axes": []int{0, 2}},
	} {
		if diff := cmp.Diff(want, got[name]); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
