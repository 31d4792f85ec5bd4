package op

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// eachOrderedLine makes short lines with many ties, and one of several chunks, from the extremes of each dtype.
func eachOrderedLine(visit func(x *tensor.Tensor, values []float64)) {
	r := rand.New(rand.NewPCG(1, 2))
	pool := []float64{math.Inf(-1), -1e30, -300, -1, -1e-30, math.Copysign(0, -1), 0, 1e-30, 1, 300, 1e30, math.Inf(1)}
	dtypes := []tensor.DType{
		tensor.Bool, tensor.U8, tensor.U32, tensor.U64, tensor.I8, tensor.I32, tensor.I64,
		tensor.F16, tensor.BF16, tensor.F32, tensor.F64,
	}
	for _, d := range dtypes {
		for _, n := range append(list.Range(1, 30), 2500) {
			choices := append(slices.Clip(pool), slices.Repeat([]float64{math.NaN()}, n%2)...)
			x := tensor.New(tensor.Type{DType: d, Shape: tensor.Shape{n}})
			x.SetFloats(list.Map(list.Range(0, n), func(int) float64 { return choices[r.IntN(len(choices))] }))
			visit(x, x.Floats())
		}
	}
}

func TestArgSortEqualsAStableSort(t *testing.T) {
	eachOrderedLine(func(x *tensor.Tensor, values []float64) {
		for descending, direction := range map[bool]int{false: 1, true: -1} {
			n := len(values)
			want := list.Map(list.Range(0, n), func(i int) int64 { return int64(i) })
			// Negated, so that NaN is largest.
			slices.SortStableFunc(want, func(i, j int64) int { return direction * cmp.Compare(-values[j], -values[i]) })
			for _, count := range []int{0, 1, n / 5, n / 2, n - 1, n} {
				got := tensor.New(tensor.Type{DType: tensor.I32, Shape: tensor.Shape{count}})
				sort := ArgSort{Count: count, Descending: descending}
				err := sort.Eval(nil, []*tensor.Tensor{got}, []*tensor.Tensor{x})
				if err != nil || !slices.Equal(got.Ints(), want[:count]) {
					t.Fatalf("the first %d of %v %v are %v, want %v (%v)", count, x.Type(), x, got, want[:count], err)
				}
			}
		}
	})
}

// Keys of 64 bits are sorted by their upper halves first. Here runs of those tie, both short and long.
func TestArgSortOfKeysThatDifferInTheirLowerHalves(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	values := list.Map(list.Range(0, 900), func(int) int64 { return r.Int64N(1+r.Int64N(40))<<32 + r.Int64N(300) })
	x, _ := tensor.FromSlice(values)
	want := list.Map(list.Range(0, len(values)), func(i int) int64 { return int64(i) })
	slices.SortStableFunc(want, func(i, j int64) int { return cmp.Compare(values[i], values[j]) })
	got := tensor.New(tensor.Type{DType: tensor.I32, Shape: x.Shape()})
	err := ArgSort{Count: len(values)}.Eval(nil, []*tensor.Tensor{got}, []*tensor.Tensor{x})
	if err != nil || !slices.Equal(got.Ints(), want) {
		t.Errorf("got %v, want %v (%v)", got, want, err)
	}
}

func TestArgExtremeFindsTheFirstNaNOrExtreme(t *testing.T) {
	eachOrderedLine(func(x *tensor.Tensor, values []float64) {
		for by, extreme := range map[mesh.Combiner]float64{mesh.Max: slices.Max(values), mesh.Min: slices.Min(values)} {
			want := slices.IndexFunc(values, func(v float64) bool { return v == extreme || math.IsNaN(v) })
			got := tensor.New(tensor.Type{DType: tensor.I32})
			err := ArgExtreme{Combiner: by}.Eval(nil, []*tensor.Tensor{got}, []*tensor.Tensor{x})
			if err != nil || got.Ints()[0] != int64(want) {
				t.Fatalf("arg%v of %v %v is %v, want %d (%v)", by, x.Type(), x, got, want, err)
			}
		}
	})
}
