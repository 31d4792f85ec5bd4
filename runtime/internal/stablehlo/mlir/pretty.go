package mlir

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// genericNames maps what the pretty form of an op calls a setting, or the number of a setting that it
// leaves unnamed, to the name in the generic form.
var genericNames = map[string]map[string]string{
	"func.call":                          {"0": "callee"},
	"stablehlo.broadcast":                {"sizes": "broadcast_sizes"},
	"stablehlo.broadcast_in_dim":         {"dims": "broadcast_dimensions"},
	"stablehlo.compare":                  {"0": "comparison_direction", "1": "compare_type"},
	"stablehlo.composite":                {"0": "name"},
	"stablehlo.concatenate":              {"dim": "dimension"},
	"stablehlo.custom_call":              {"0": "call_target_name"},
	"stablehlo.dot":                      {"precision": "precision_config"},
	"stablehlo.dot_general":              {"precision": "precision_config"},
	"stablehlo.dynamic_broadcast_in_dim": {"dims": "broadcast_dimensions"},
	"stablehlo.dynamic_iota":             {"dim": "iota_dimension"},
	"stablehlo.dynamic_slice":            {"sizes": "slice_sizes"},
	"stablehlo.einsum":                   {"config": "einsum_config"},
	"stablehlo.get_dimension_size":       {"dim": "dimension"},
	"stablehlo.iota":                     {"dim": "iota_dimension"},
	"stablehlo.pad": {
		"low": "edge_padding_low", "high": "edge_padding_high", "interior": "interior_padding",
	},
	"stablehlo.reverse":           {"dims": "dimensions"},
	"stablehlo.rng":               {"distribution": "rng_distribution"},
	"stablehlo.rng_bit_generator": {"algorithm": "rng_algorithm"},
	"stablehlo.transpose":         {"dims": "permutation"},
	"stablehlo.unary_einsum":      {"config": "einsum_config"},
}

// PrettyName returns what the pretty form of an op calls an attribute, if it writes it as "name = value".
func PrettyName(op, attribute string) (name string, ok bool) {
	for pretty, generic := range genericNames[op] {
		if generic == attribute && !isDigit(pretty[0]) {
			return pretty, true
		}
	}
	return "", false
}

// windowNames does the same for the window of a convolution.
var windowNames = map[string]string{
	"stride":     "window_strides",
	"pad":        "padding",
	"lhs_dilate": "lhs_dilation",
	"rhs_dilate": "rhs_dilation",
	"reverse":    "window_reversal",
}

// pretty reads what follows the name of an op that is not in generic form, and returns its result types.
func (p *parser) pretty(o *Op, results int) []*Type {
	switch o.Name {
	case "builtin.module":
		return p.prettyModule(o)
	case "func.func":
		return p.prettyFunc(o)
	case "sdy.mesh":
		return p.prettyMesh(o)
	case "stablehlo.while":
		return p.prettyWhile(o)
	case "stablehlo.reduce":
		return p.prettyReduce(o)
	case "func.return", "stablehlo.return", "sdy.return", "stablehlo.optimization_barrier":
		o.Attrs = p.optionalDict()
		if !p.sees("%") {
			_ = p.accept("()")
			return nil
		}
		p.settings(o)
	case "stablehlo.constant", "chlo.constant", "sdy.constant", "arith.constant":
		o.Attrs = p.optionalDict()
		value := p.dense()
		o.Attrs.set("value", value)
		return []*Type{value.Type}
	case "stablehlo.slice":
		p.prettySlice(o)
	case "stablehlo.get_tuple_element":
		o.Operands = []*Value{p.operand()}
		p.expect("[")
		o.Attrs.set("index", p.integer())
		p.expect("]")
	case "sdy.sharding_constraint", "sdy.reshard":
		o.Operands = []*Value{p.operand()}
		o.Attrs.set("sharding", p.sharding())
	case "sdy.manual_computation", "sdy.named_computation":
		p.prettyComputation(o)
	case "sdy.all_gather", "sdy.all_slice", "sdy.all_to_all", "sdy.all_reduce", "sdy.reduce_scatter",
		"sdy.sharded_to_unreduced", "sdy.replicated_to_unreduced":
		if !p.sees("%") { // The axes, which the shardings on both sides imply.
			p.skipBrackets()
		}
		p.settings(o)
	default:
		p.settings(o)
	}
	return p.ending(o, results)
}

// settings reads operands and settings in any order, which is all that most ops have before their types.
func (p *parser) settings(o *Op) {
	var dotAxes Dict
	for unnamed := 0; !p.sees(":") && !p.sees("{"); {
		var name string
		var value any
		switch p.peek() {
		case ',', '(', ')':
			p.at++
			continue
		case '%':
			o.Operands = append(o.Operands, p.operand())
			continue
		case '@', '"':
			value = p.attribute(false)
		default:
			name = p.word(`an operand, a setting or ":"`)
			if !p.accept("=") { // A bare keyword.
				name, value = "", name
			}
		}
		switch start := p.here(); name {
		case "":
			name = genericNames[o.Name][strconv.Itoa(unnamed)]
			if name == "" { // It goes by its own text, for the error that it will cause.
				name = fmt.Sprint(value)
			}
			o.Attrs.set(name, value)
			unnamed++
		case "batching_dims", "contracting_dims":
			kind := strings.TrimSuffix(name, "dims") + "dimensions"
			dotAxes.set("lhs_"+kind, p.attribute(false))
			p.expect("x")
			dotAxes.set("rhs_"+kind, p.attribute(false))
		case "dim_numbers":
			o.Attrs.set("dimension_numbers", p.convolutionAxes())
		case "window":
			for _, e := range p.dict("{", "}") {
				o.Attrs.set(cmp.Or(windowNames[e.Name], e.Name), e.Value)
			}
		case "format":
			var exponent, mantissa int
			if _, err := fmt.Sscanf(p.word("a format"), "e%dm%d", &exponent, &mantissa); err != nil {
				p.failAt(start, "a format is written like e5m2")
			}
			o.Attrs.set("exponent_bits", exponent)
			o.Attrs.set("mantissa_bits", mantissa)
		case "sharding", "out_sharding":
			o.Attrs.set(name, p.sharding())
		default:
			o.Attrs.set(cmp.Or(genericNames[o.Name][name], name), p.attribute(false))
		}
	}
	if o.Name == "stablehlo.dot_general" || dotAxes != nil {
		o.Attrs.set("dot_dimension_numbers", dotAxes)
	}
}

// keywordDict reads "attributes {...}", if that comes next.
func (p *parser) keywordDict(o *Op) {
	if p.accept("attributes") {
		o.Attrs = append(o.Attrs, p.dict("{", "}")...)
	}
}

// prettySlice reads "%x [0:4:2, 1:3]".
func (p *parser) prettySlice(o *Op) {
	o.Operands = []*Value{p.operand()}
	var starts, limits, strides []any
	p.list("[", "]", func() {
		starts = append(starts, p.integer())
		p.expect(":")
		limits = append(limits, p.integer())
		stride := 1
		if p.accept(":") {
			stride = p.integer()
		}
		strides = append(strides, stride)
	})
	o.Attrs.set("start_indices", starts)
	o.Attrs.set("limit_indices", limits)
	o.Attrs.set("strides", strides)
}

// prettyWhile reads "(%i = %start, ...) : types cond {...} do {...}".
func (p *parser) prettyWhile(o *Op) (types []*Type) {
	params := listOf(p, "(", ")", func() param {
		declared := param{at: p.here(), name: p.named("%")}
		p.expect("=")
		v := p.operand()
		declared.typ = v.Type
		o.Operands = append(o.Operands, v)
		return declared
	})
	start := p.here()
	if p.accept(":") {
		p.checkOperands(start, o, p.typeList())
	}
	p.keywordDict(o)
	for _, keyword := range []string{"cond", "do"} {
		p.expect(keyword)
		o.Regions = append(o.Regions, p.region(params))
	}
	return typesOf(o.Operands)
}

// prettyReduce reads "(%x init: %c), ... across dimensions = [0] : types", with its region as one op or in full.
func (p *parser) prettyReduce(o *Op) []*Type {
	var initials []*Value
	for more := true; more; more = p.accept(",") {
		p.expect("(")
		o.Operands = append(o.Operands, p.operand())
		p.expect("init", ":")
		initials = append(initials, p.operand())
		p.expect(")")
	}
	o.Operands = append(o.Operands, initials...)
	if p.accept("applies") {
		o.Regions = []*Region{p.oneOpRegion(initials[0].Type, o.Line)}
	}
	p.expect("across", "dimensions", "=")
	o.Attrs.set("dimensions", p.attribute(false))
	types := p.ending(o, 0)
	if o.Regions == nil {
		o.Regions = []*Region{p.reducer()}
	}
	return types
}

// oneOpRegion reads the name of an op, and returns a region that applies it to two values of a type.
func (p *parser) oneOpRegion(t *Type, line int) *Region {
	params, results := []*Value{{Type: t}, {Type: t}}, []*Value{{Type: t}}
	only := &Op{At: p.here(), Line: line, Name: p.word("an op"), Operands: params, Results: results}
	return &Region{Params: params, Ops: []*Op{only}, Return: &Op{At: only.At, Operands: results}}
}

// reducer reads a region whose parameters a0, a1, b0, b1 are printed in pairs, as "(a0, b0) (a1, b1)".
func (p *parser) reducer() *Region {
	p.expect("reducer")
	var firsts, seconds []param
	for p.sees("(") {
		start := p.at
		pair := p.params()
		if len(pair) != 2 {
			p.failAt(start, "a reducer has two parameters for each operand")
		}
		firsts, seconds = append(firsts, pair[0]), append(seconds, pair[1])
	}
	return p.region(slices.Concat(firsts, seconds))
}

// prettyComputation reads a manual or a named computation of Shardy, up to its types.
func (p *parser) prettyComputation(o *Op) {
	if p.sees("<") {
		p.skipBrackets()
	}
	o.Operands = listOf(p, "(", ")", p.operand)
	for _, name := range []string{"in_shardings", "out_shardings"} {
		if p.accept(name) {
			p.expect("=")
			o.Attrs.set(name, p.shardings())
		}
	}
	if p.accept("manual_axes") {
		p.expect("=")
		o.Attrs.set("manual_axes", p.axisNames())
	}
	o.Regions = []*Region{p.region(p.params())}
}
