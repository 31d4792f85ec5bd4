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
	"boolean":           "keepdims causal approximate descending pin",
	"DType":             "dtype",
	"DistAttr":          "attr",
	"integer":           "rows columns count n groups ddof split_axis concat_axis",
	"integer|integer[]": "axis shape size stride padding dilation parts reps sizes",
	"integer[]":         "perm",
	"integer[][]":       "widths pairs",
	"number":            "start stop step eps rate rcond",
	"number|string":     "ord",
	"string":            "text spec device from to reduce",
	"string|string[]":   "mesh_axis",
	"TensorLike[]":      "xs",
}

func typeOf(def *op.Def, argument string) string {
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

func fromOp(def *op.Def) entry {
	e := entry{name: "tl." + def.Name, kind: operation, usage: def.Signature, method: IsMethod(def), comment: wrap(def.Doc, width)}
	positional, keys, _ := strings.Cut(strings.TrimSuffix(def.Signature, "}"), "{")
	options := "{ " + strings.Join(list.Map(words(keys), func(key string) string { return key + ": " + optional(typeOf(def, key)) }), ", ") + " }"
	// The table of options may stand in for any argument that is left out, or follow the rest.
	orOptions := ""
	if keys != "" {
		orOptions = "|" + options
	}
	for _, argument := range words(positional) {
		name, types := strings.TrimSuffix(argument, "?"), typeOf(def, strings.TrimRight(argument, "?."))
		if strings.HasSuffix(name, "...") {
			name, argument, keys = "...", "...", ""
		}
		if argument != name || name == "..." {
			types += orOptions
		}
		e.parameters, e.comment = append(e.parameters, name), append(e.comment, fmt.Sprintf("@param %s %s", argument, types))
	}
	if keys != "" {
		e.parameters, e.comment = append(e.parameters, "options"), append(e.comment, "@param options? "+options)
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

func optional(types string) string {
	if strings.Contains(types, "|") {
		return types + "|nil"
	}
	return types + "?"
}
