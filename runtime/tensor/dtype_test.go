package tensor

import (
	"math"
	"strings"
	"testing"
)

// jaxPromotions is what jax.numpy.promote_types gives, in JAX 0.10 with 64-bit types on. Its first row, that of bool,
// also names the columns.
const jaxPromotions = `
bool i8   i16  i32  i64  u8   u16  u32  u64  f16  bf16 f32  f64
i8   i8   i16  i32  i64  i16  i32  i64  f64  f16  bf16 f32  f64
i16  i16  i16  i32  i64  i16  i32  i64  f64  f16  bf16 f32  f64
i32  i32  i32  i32  i64  i32  i32  i64  f64  f16  bf16 f32  f64
i64  i64  i64  i64  i64  i64  i64  i64  f64  f16  bf16 f32  f64
u8   i16  i16  i32  i64  u8   u16  u32  u64  f16  bf16 f32  f64
u16  i32  i32  i32  i64  u16  u16  u32  u64  f16  bf16 f32  f64
u32  i64  i64  i64  i64  u32  u32  u32  u64  f16  bf16 f32  f64
u64  f64  f64  f64  f64  u64  u64  u64  u64  f16  bf16 f32  f64
f16  f16  f16  f16  f16  f16  f16  f16  f16  f16  f32  f32  f64
bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 f32  bf16 f32  f64
f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  f64
f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64`

func TestPromoteAgreesWithJAX(t *testing.T) {
	rows := strings.Split(strings.TrimSpace(jaxPromotions), "\n")
	names := strings.Fields(rows[0])
	for i, row := range rows {
		for j, want := range strings.Fields(row) {
			a, _ := Lua.Lookup(names[i])
			b, _ := Lua.Lookup(names[j])
			if got := Promote(a, b).String(); got != want {
				t.Errorf("%v and %v give %s, want %s", a, b, got, want)
			}
		}
	}
}

func TestEachNameLeadsBackToItsDType(t *testing.T) {
	for _, notation := range []Notation{Lua, NumPy, Safetensors, StableHLO} {
		for _, d := range DTypes() {
			name := notation.Name(d)
			if got, ok := notation.Lookup(name); ok != (name != "") || ok && got != d {
				t.Errorf("%q, the name of %v, gives %v, %v", name, d, got, ok)
			}
		}
	}
}

func TestMaxFinite(t *testing.T) {
	for d, want := range map[DType]float64{
		F8E4M3: 448, F8E5M2: 57344, F16: 65504, BF16: 0x1.fep127, F32: math.MaxFloat32, F64: math.MaxFloat64,
	} {
		if got := d.MaxFinite(); got != want {
			t.Errorf("%v: got %v, want %v", d, got, want)
		}
	}
}
