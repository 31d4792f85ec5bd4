package reference

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
)

// notTensors lists the first arguments that keep an op from being a method too.
var notTensors = []string{"data", "text", "shape", "start", "rows", "spec", "xs"}

// IsMethod reports whether tensors have an op as a method.
func IsMethod(def *op.Def) bool {
	first, _, _ := strings.Cut(def.Signature, ",")
	return !strings.Contains(def.Name, ".") && !slices.Contains(notTensors, first)
}

// argumentsByType lists the names that ops give to arguments and options of each type. Any other name
// is that of a TensorLike, unless a sample gives it a string or a bool.
var argumentsByType = map[string]string{
	"boolean":           "keepdims causal approximate descending pin count_include_pad",
	"DType":             "dtype",
	"DistAttr":          "attr",
	"integer":           "rows columns count n groups ddof split_axis concat_axis ignore_index",
	"integer|integer[]": "axis shape size stride output_padding dilation parts reps sizes",
	"integer[]":         "perm",
	"integer[][]":       "widths pairs",
	"number":            "start stop step eps rate rcond slope alpha label_smoothing",
	"number|string":     "ord",
	"string":            "text spec device from to reduce padding_mode",
	"string|string[]":   "mesh_axis",
	"TensorLike[]":      "xs",

	"integer|integer[]|integer[][]|string": "padding",
}

// typeOf returns the LuaLS type of an argument or an option.
func typeOf(def *op.Def, argument string) string {
	for name, value := range sampled(def) { // One name, such as groups, may be a count here and a tensor there.
		if _, isTensor := value.(op.Sample); isTensor && name == argument {
			return "TensorLike"
		}
	}
	for name, arguments := range argumentsByType {
		if slices.Contains(strings.Fields(arguments), argument) {
			return name
		}
	}
	for name, value := range sampled(def) {
		if name != argument {
			continue
		}
		switch value.(type) {
		case string:
			return "string"
		case bool:
			return "boolean"
		}
	}
	return "TensorLike"
}

// sampled yields each argument and option in the samples of an op, with its name.
func sampled(def *op.Def) iter.Seq2[string, any] {
	positional, _, _ := strings.Cut(def.Signature, "{")
	names := words(positional)
	return func(yield func(string, any) bool) {
		for _, sample := range def.Samples {
			for i, value := range sample {
				named, isOptions := value.(map[string]any)
				if !isOptions && i < len(names) {
					named = map[string]any{strings.TrimRight(names[i], "?."): value}
				}
				for name, value := range named {
					if !yield(name, value) {
						return
					}
				}
			}
		}
	}
}

func operations() []entry {
	return list.Map(op.Names(), func(name string) entry {
		def, _ := op.Lookup(name)
		return fromOp(def)
	})
}

// fromOp writes the comment that an op would have if it were declared in Lua. The signature "x, axis?, {keepdims}"
// gives the parameters x, axis and options.
func fromOp(def *op.Def) entry {
	e := entry{
		name:    "tl." + def.Name,
		kind:    operation,
		usage:   def.Signature,
		method:  IsMethod(def),
		comment: wrap(def.Doc, width),
	}
	addParameter := func(name, types string) {
		e.parameters = append(e.parameters, strings.TrimSuffix(name, "?"))
		e.comment = append(e.comment, fmt.Sprintf("@param %s %s", name, types))
	}
	positional, keys, hasOptions := strings.Cut(strings.TrimSuffix(def.Signature, "}"), "{")
	options := optionsType(def, words(keys))
	for _, argument := range words(positional) {
		name := strings.TrimRight(argument, "?.")
		types := typeOf(def, name)
		mayBeLeftOut := name != argument
		if mayBeLeftOut && hasOptions { // The table of options may stand in its place.
			types += "|" + options
		}
		if strings.Contains(argument, "...") {
			argument = "..."
		}
		addParameter(argument, types)
	}
	if hasOptions && !slices.Contains(e.parameters, "...") {
		addParameter("options?", options)
	}

	if def.List {
		e.comment = append(e.comment, "@return Tensor[]")
		return e
	}
	for name := range strings.SplitSeq(def.Results, " ") {
		e.comment = append(e.comment, strings.TrimSpace("@return Tensor "+name))
	}
	return e
}

// optionsType returns a type such as "{ keepdims: boolean? }".
func optionsType(def *op.Def, keys []string) string {
	fields := list.Map(keys, func(key string) string { return key + ": " + optional(typeOf(def, key)) })
	return "{ " + strings.Join(fields, ", ") + " }"
}

func optional(types string) string {
	if strings.Contains(types, "|") {
		return types + "|nil"
	}
	return types + "?"
}
