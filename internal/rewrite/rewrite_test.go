package rewrite_test

import (
	"strings"
	"testing"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/rewrite"
	"github.com/tlua/tlua/runtime/tensor"
)

// named is an op that is only a name.
type named string

func (o named) Name() string                                  { return string(o) }
func (named) Infer(args []tensor.Type) ([]tensor.Type, error) { return args[:1], nil }

// parse reads a program in reverse Polish notation, of x, y and binary ops. "dup" repeats the last value.
func parse(program string) *graph.Graph {
	b := graph.NewBuilder()
	params := map[string]*graph.Value{"x": b.Param(tensor.Type{}, nil, "x"), "y": b.Param(tensor.Type{}, nil, "y")}
	var stack []*graph.Value
	for word := range strings.FieldsSeq(program) {
		switch top := len(stack) - 1; {
		case params[word] != nil:
			stack = append(stack, params[word])
		case word == "dup":
			stack = append(stack, stack[top])
		default:
			stack = append(stack[:top-1], b.Apply(named(word), stack[top-1], stack[top])[0])
		}
	}
	return b.Build(stack...)
}

func formula(v *graph.Value) string {
	if v.Node == nil {
		return v.Device
	}
	return v.Node.Op.Name() + "(" + strings.Join(list.Map(v.Node.Args, formula), ",") + ")"
}

func TestRules(t *testing.T) {
	factors := []rewrite.Pattern{{Name: "a"}, {Name: "b"}}
	terms := []rewrite.Pattern{{Op: rewrite.Named("mul"), SoleUse: true, Args: factors}, {Name: "c"}}
	fuse := rewrite.Rule{
		Pattern: rewrite.Pattern{Op: rewrite.Named("add"), Commutes: true, Args: terms},
		Replace: func(m *rewrite.Match) []*graph.Value {
			return m.Apply(named("fma"), m.Value("a"), m.Value("b"), m.Value("c"))
		},
	}
	idempotent := rewrite.Rule{
		Pattern: rewrite.Pattern{Op: rewrite.Named("max", "min"), Args: []rewrite.Pattern{{Name: "a"}, {Name: "a"}}},
		Replace: func(m *rewrite.Match) []*graph.Value { return m.Args[:1] },
	}
	declining := rewrite.Rule{Replace: func(*rewrite.Match) []*graph.Value { return nil }}
	for program, want := range map[string]string{
		"x y mul x add":         "fma(x,y,x)",
		"y y x mul add":         "fma(y,x,y)",
		"x y mul x sub":         "sub(mul(x,y),x)",
		"x y mul dup x add":     "mul(x,y) add(mul(x,y),x)",
		"x y mul x add dup max": "fma(x,y,x)",
		"x x max x min":         "x",
		"x y max":               "max(x,y)",
	} {
		g := rewrite.Graph(t.Context(), parse(program), declining, fuse, idempotent)
		if err := g.Check(t.Context(), nil); err != nil {
			t.Errorf("%s: %v", program, err)
		}
		if got := strings.Join(list.Map(g.Results, formula), " "); got != want {
			t.Errorf("%s became %s, want %s", program, got, want)
		}
	}
}
