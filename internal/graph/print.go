package graph

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// String lists the program, a node on each line. A sharded value shows the type of its largest
// block, and its layout. The text is for people, and may change.
func (g *Graph) String() string { return g.print(false) }

// WithDevices is [Graph.String] with the device of each value that is on no mesh, where that is known.
func (g *Graph) WithDevices() string { return g.print(true) }

func (g *Graph) print(showDevices bool) string {
	p := printer{names: map[*Value]string{}, showDevices: showDevices}
	p.graph(g, "")
	return p.text.String()
}

type printer struct {
	text        strings.Builder
	names       map[*Value]string
	showDevices bool
}

func (p *printer) graph(g *Graph, indent string) {
	fmt.Fprintf(&p.text, "%sfunction(%s)\n", indent, p.define(g.Params))
	for _, n := range g.Nodes {
		call := n.Op.Name() + settings(n.Op)
		fmt.Fprintf(&p.text, "%s  %s = %s(%s)", indent, p.define(n.Results), call, p.refer(n.Args))
		if where := n.Origin.Where(); where != "" {
			p.text.WriteString("  -- " + where)
		}
		p.text.WriteString("\n")
		for _, region := range n.Regions() {
			p.graph(region, indent+"    ")
			p.text.WriteString("\n")
		}
	}
	fmt.Fprintf(&p.text, "%s  return %s\n%send", indent, p.refer(g.Results), indent)
}

func (p *printer) define(values []*Value) string {
	return strings.Join(list.Map(values, func(v *Value) string {
		p.names[v] = "%" + strconv.Itoa(len(p.names))
		text := p.names[v] + ": " + v.Block(0).String()
		if v.Attr != nil {
			text += " of " + v.Shape.String() + " as " + v.Attr.Spec()
		} else if p.showDevices && v.Device != "" {
			text += " on " + v.Device
		}
		return text
	}), ", ")
}

func (p *printer) refer(values []*Value) string {
	return strings.Join(list.Map(values, func(v *Value) string { return p.names[v] }), ", ")
}

// settings shows an op's own text, or else its exported fields that are set.
func settings(op Op) string {
	var fields []string
	if s, ok := op.(fmt.Stringer); ok {
		fields = append(fields, s.String())
	} else if v := reflect.ValueOf(op); v.Kind() == reflect.Struct {
		for field, value := range v.Fields() {
			if field.IsExported() && !value.IsZero() && field.Type != reflect.TypeFor[*Graph]() {
				fields = append(fields, fmt.Sprintf("%s=%v", strings.ToLower(field.Name), value))
			}
		}
	}
	if len(fields) == 0 {
		return ""
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

// Signature describes a kernel for people, as in "f32[2,3], f32[3,4] → f32[2,4]". A long list of types is cut short.
func Signature(args, results []tensor.Type) string {
	return strings.TrimSpace(someTypes(args) + " → " + someTypes(results))
}

func someTypes(types []tensor.Type) string {
	const shown = 6
	text := strings.Join(list.Map(types[:min(len(types), shown)], tensor.Type.String), ", ")
	if len(types) > shown {
		text += fmt.Sprintf(" and %d more", len(types)-shown)
	}
	return text
}
