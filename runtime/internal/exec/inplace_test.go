package exec_test

import (
	"testing"

	"github.com/tlua/tlua/devices/cpu"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/workers"
	"github.com/tlua/tlua/runtime/internal/exec"
	"github.com/tlua/tlua/runtime/tensor"
)

// That no program can tell is tested in tests/update_test.lua.
func TestOnlyADonatedCacheIsUpdatedInPlace(t *testing.T) {
	cacheType := tensor.Type{DType: tensor.F32, Shape: tensor.Shape{256, 64}}
	rowType := tensor.Type{DType: tensor.F32, Shape: tensor.Shape{1, 64}}
	b := graph.NewBuilder()
	updateSlice, _ := op.Lookup("update_slice")
	g := b.Build(updateSlice.Call(b, b.Param(cacheType, nil, ""), b.Param(rowType, nil, ""), []any{5, 0})...)
	program := exec.Compile(t.Context(), g, &hardware.Backend{Device: cpu.Device{}, Host: cpu.Device{}})

	for _, donated := range []bool{false, true} {
		cache, row := tensor.New(cacheType), tensor.New(rowType)
		tensor.Data[float32](row)[0] = 7
		machine, args := &exec.Machine{Threads: workers.Serial}, []exec.Blocks{{cache}, {row}}
		outcome, err := program.Run(t.Context(), machine, args, func(int) bool { return donated }, exec.Observers{})
		if err != nil {
			t.Fatal(err)
		}
		result := tensor.Data[float32](outcome.Results[0][0])
		inPlace := &result[0] == &tensor.Data[float32](cache)[0]
		if inPlace != donated || result[5*64] != 7 || !outcome.Exclusive[0] {
			t.Errorf("donated: %v, in place: %v, new element: %v, exclusive: %v",
				donated, inPlace, result[5*64], outcome.Exclusive[0])
		}
	}
}
