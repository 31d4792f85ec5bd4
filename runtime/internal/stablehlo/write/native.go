package write

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/tensor"
)

// native writes an op that StableHLO has too, in its short form where there is one for all its attributes.
func (b *block) native(o graph.Native, args ...value) value {
	types, err := o.Infer(typesOf(args))
	b.must(err)
	t := types[0]
	name, attributes := o.StableHLO(typesOf(args))
	if name == "" {
		b.fail("%s cannot be written as StableHLO", o.Name())
	}
	settings := list.Map(args, func(x value) string { return x.name })
	for _, a := range attributes {
		short, ok := mlir.PrettyName(name, a.Name)
		if !ok {
			return b.generic(name, types, args, joined(attributes, genericAttribute))[0]
		}
		settings = append(settings, short+" = "+prettyValue(a.Value))
	}
	typing := signature(args, t)
	_, isPointwise := o.(op.Pointwise)
	switch {
	case strings.HasPrefix(name, "chlo."):
		typing = typesText(args) + " -> " + typeText(t)
	case len(args) == 0, isPointwise && args[0].Equal(t):
		typing = typeText(t)
	}
	return b.define(t, "%s %s : %s", name, strings.Join(settings, ", "), typing)
}

func prettyValue(v any) string {
	if numbers, ok := v.([]int); ok {
		return intList(numbers)
	}
	return fmt.Sprint(v)
}

func genericAttribute(a graph.Attribute) string {
	switch v := a.Value.(type) {
	case []int:
		return a.Name + " = " + array(v)
	case int32:
		return fmt.Sprintf("%s = %d : i32", a.Name, v)
	default:
		return fmt.Sprintf("%s = %d : i64", a.Name, v)
	}
}

// pointwise takes arguments of one shape.
func (b *block) pointwise(o op.Pointwise, args ...value) value {
	if o.IsComparison() {
		return b.compare(o, args[0], args[1], comparisonType(args[0].DType))
	}
	return b.native(o, args...)
}

func comparisonType(d tensor.DType) string {
	switch {
	case d.IsFloat():
		return "FLOAT"
	case d.IsUnsigned() || d == tensor.Bool:
		return "UNSIGNED"
	}
	return "SIGNED"
}

func (b *block) compare(o op.Pointwise, x, y value, kind string) value {
	t, args := tensor.Type{DType: tensor.Bool, Shape: x.Shape}, []value{x, y}
	direction := strings.ToUpper(o.Name())
	return b.define(t, "stablehlo.compare %s, %s, %s : %s", direction, names(args), kind, signature(args, t))
}

func (b *block) where(condition, x, y value) value { return b.native(op.Select{}, condition, x, y) }

func (b *block) iota(t tensor.Type, axis int) value { return b.native(op.Iota{Type: t, Axis: axis}) }

// splat gives a 0-d value a shape, and leaves any other as it is.
func (b *block) splat(x value, shape tensor.Shape) value {
	if x.Rank() > 0 || len(shape) == 0 {
		return x
	}
	return b.native(op.Broadcast{Shape: shape}, x)
}

func (b *block) reshape(x value, shape tensor.Shape) value {
	if slices.Equal(x.Shape, shape) {
		return x
	}
	return b.native(op.Reshape{Shape: shape}, x)
}

func (b *block) convert(x value, d tensor.DType) value {
	if x.DType == d {
		return x
	}
	return b.native(op.Convert{To: d}, x)
}

// widen casts a narrow float to the dtype that we sum it in, since XLA would round each partial result.
func (b *block) widen(x value) value {
	if !x.DType.IsFloat() {
		return x
	}
	return b.convert(x, x.DType.Accumulator())
}
