package op

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// These ops leave for StableHLO as composites, so that they come back as themselves, with their fused kernels. Each
// has a name and its fields as JSON. Both are a stored format: rename neither an op nor a field.

// keptWhole is such an op. A module may give it any operands, so it says which it takes.
type keptWhole interface {
	graph.Op
	takes(args []tensor.Type) bool
}

const compositePrefix = "tlua."

// AsComposite returns the name and the settings of an op's composite, and reports whether it has one.
func AsComposite(o graph.Op) (name, settings string, ok bool) {
	if _, ok := o.(keptWhole); !ok {
		return "", "", false
	}
	fields, err := json.Marshal(o)
	return compositePrefix + o.Name(), string(fields), err == nil // JSON has no infinity.
}

// FromComposite is the inverse of [AsComposite]. It returns nil for the composite of anyone else.
func FromComposite(name, settings string, args []tensor.Type) (graph.Op, error) {
	decode := map[string]func(string) (keptWhole, error){
		"tlua.softmax":                decoded[Softmax],
		"tlua.norm":                   decoded[Norm],
		"tlua.norm_grad":              decoded[NormGrad],
		"tlua.attention":              decoded[Attention],
		"tlua.attention_grad":         decoded[AttentionGrad],
		"tlua.general_attention":      decoded[Attention],
		"tlua.general_attention_grad": decoded[AttentionGrad],
	}[name]
	if decode == nil {
		return nil, nil
	}
	o, err := decode(settings)
	if err != nil {
		return nil, fmt.Errorf("the settings of %s: %w", name, err)
	}
	if len(args) == 0 || !args[0].DType.IsFloat() || !o.takes(args) {
		return nil, fmt.Errorf("%s with the settings %s cannot take %v", name, settings, args)
	}
	return o, nil
}

func decoded[T keptWhole](settings string) (keptWhole, error) {
	var o T
	decoder := json.NewDecoder(strings.NewReader(settings))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&o)
	return o, err
}

func (o Softmax) takes(args []tensor.Type) bool {
	return len(args) == 1 && o.Axis >= 0 && o.Axis < args[0].Rank()
}

func (o Norm) takes(args []tensor.Type) bool {
	x := args[0]
	if x.Rank() == 0 || len(args) < 2 || len(args) > 3 || o.Eps < 0 {
		return false
	}
	row := withShape(x, x.Shape[x.Rank()-1:])
	return !slices.ContainsFunc(args[1:], func(t tensor.Type) bool { return !t.Equal(row) })
}

func (o NormGrad) takes(args []tensor.Type) bool {
	return len(args) == 3 && Norm(o).takes(args[:2]) && args[2].Equal(args[0])
}

func (o Attention) takes(args []tensor.Type) bool {
	required := 3 + len(list.Filter([]bool{o.Bias, o.Sinks, o.Lengths}, func(has bool) bool { return has }))
	hasOtherRank := func(t tensor.Type) bool { return t.Rank() != 4 }
	if len(args) < required || len(args) > required+1 || slices.ContainsFunc(args, hasOtherRank) {
		return false
	}
	q, k, v := args[0], args[1], args[2]
	heads, keys := k.Shape[1], k.Shape[2]
	keysFit := k.Equal(withShape(q, tensor.Shape{q.Shape[0], heads, keys, q.Shape[3]}))
	valuesFit := v.Equal(withShape(k, list.With(k.Shape, 3, v.Shape[3])))
	if !keysFit || !valuesFit || heads == 0 || q.Shape[1]%heads != 0 || o.Window < 0 || o.Chunk < 0 {
		return false
	}
	broadcasts := func(t *tensor.Type, to tensor.Shape, hasDType func(tensor.DType) bool) bool {
		fits := func(size, full int) bool { return size == 1 || size == full }
		return t == nil || slices.EqualFunc(t.Shape, to, fits) && hasDType(t.DType)
	}
	scores := list.With(q.Shape, 3, keys)
	extras := ExtrasOf(o, list.Map(args[3:], func(t tensor.Type) *tensor.Type { return &t }))
	return broadcasts(extras.Bias, scores, tensor.DType.IsFloat) &&
		broadcasts(extras.Sinks, list.With(scores, 3, 1), tensor.DType.IsFloat) &&
		broadcasts(extras.Lengths, tensor.Shape{scores[0], 1, 1, 1}, tensor.DType.IsInteger) &&
		broadcasts(extras.Mask, scores, func(d tensor.DType) bool { return d == tensor.Bool })
}

// takes wants those of the forward pass, with its two results and the gradient of the first after q, k and v.
func (o AttentionGrad) takes(args []tensor.Type) bool {
	if len(args) < 6 {
		return false
	}
	forward := slices.Concat(args[:3], args[6:])
	if !Attention(o).takes(forward) {
		return false
	}
	results, _ := Attention(o).Infer(forward)
	return slices.EqualFunc(args[3:6], append(results, results[0]), tensor.Type.Equal)
}
