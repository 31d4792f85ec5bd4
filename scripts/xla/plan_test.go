package xla

import (
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestAPipelineTrainsAsInTlua(t *testing.T) {
	needJAX(t)
	t.Parallel()
	for _, name := range []string{"even", "uneven"} {
		folder := t.TempDir()
		var want []float64
		printed := lua(t, `assert(loadfile "testdata/pipeline.lua")(...)`, folder, name)
		if err := json.Unmarshal(printed, &want); err != nil {
			t.Fatal(err)
		}
		const flags = "step.mlir --state state.safetensors --fixed batch.safetensors --steps 4 --cpu-devices 2"
		got := launchTwo(t, folder, flags, "2")
		if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= 1e-4 }) {
			t.Errorf("%s: XLA gives the losses %v, and tlua %v", name, got, want)
		}
	}
}

func TestXLAMovesTheBytesThatWerePredicted(t *testing.T) {
	needJAX(t)
	t.Parallel()
	prefix := filepath.Join(t.TempDir(), "gpt.")
	lua(t, `arg = { [0] = "train_gpt.lua", "--steps", "1", "--export", ... } dofile "../train_gpt.lua"`, prefix)
	predicted := lua(t, `local step = tl.stablehlo.load(...)
		local bytes = 0
		for _, row in ipairs(tl.simulate({ own_layouts = true }, step, unpack(step:parameters())).collectives) do
			bytes = bytes + row.bytes * (row.kind == "reduce_scatter" and 2 or 1) -- For a CPU, XLA all-reduces.
		end
		print(bytes)`, prefix+"step.mlir")
	moved := must(python(t, "traffic.py", prefix+"step.mlir", "8").Output())
	number := func(text []byte) float64 { return must(strconv.ParseFloat(strings.TrimSpace(string(text)), 64)) }
	if ratio := number(moved) / number(predicted); math.Abs(ratio-1) > 0.02 {
		t.Errorf("XLA moves %s bytes, and %s were predicted", moved, predicted)
	}
}
