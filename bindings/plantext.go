package bindings

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/luavm/tables"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
)

// A plan's text is a chunk of Lua that returns it:
//
//	return tl.load_plan {
//	  version = 1,
//	  mesh = "x=2",
//	  args = {
//	    { ["blocks.*.w"] = "[-,x]" },
//	    "[x,-] given",
//	  },
//	  ops = {
//	    { "dot f32[8,4] f32[4,4]",
//	      "[x,-] [-,-] -> [x,-]", at = { 1 } },
//	  },
//	}

// planVersion is that of the text of a plan. Every release reads all the earlier ones.
const planVersion = 1

// givenMark follows the layout of an argument that was sharded before planning.
const givenMark = " given"

// starred returns a path with * for each index of a list: "blocks.*.w" for "blocks.3.w".
func starred(path string) string {
	keys := strings.Split(path, ".")
	for i, key := range keys {
		if _, err := strconv.Atoi(key); err == nil {
			keys[i] = "*"
		}
	}
	return strings.Join(keys, ".")
}

// String writes the plan's text.
func (p *shardingPlan) String() string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	line("return tl.load_plan {")
	line("  version = %d,", planVersion)
	if p.mesh != nil {
		line("  mesh = %s,", meshText(p.mesh))
	}
	line("  args = {")
	for _, layouts := range p.args {
		if lone, ok := layouts[""]; ok && len(layouts) == 1 {
			line("    %s,", p.layoutText(lone))
			continue
		}
		line("    {")
		short := layouts.withStars()
		for _, path := range slices.Sorted(maps.Keys(short)) {
			line("      [%s] = %s,", quoted(path), p.layoutText(short[path]))
		}
		line("    },")
	}
	line("  },")
	line("  ops = {")
	for _, o := range p.ops {
		if o.Source != "" {
			line("    -- %s", strings.Trim(quoted(o.Source), `"`))
		}
		line("    { %s,", quoted(o.Op))
		line("      %s },", opLayoutsText(o))
	}
	line("  },")
	return text.String() + "}"
}

func opLayoutsText(o client.PlannedOp) string {
	args, results := list.Map(o.Args, (*mesh.Attr).Spec), list.Map(o.Results, (*mesh.Attr).Spec)
	text := quoted(strings.Join(slices.Concat(args, []string{"->"}, results), " "))
	if o.At != nil {
		text += ", at = " + numbersText(o.At)
	}
	return text
}

// withStars writes the commonest layout of the paths that differ only in their indices under one starred path.
// So {0.w: a, 1.w: a, 2.w: b} becomes {*.w: a, 2.w: b}.
func (layouts layoutsByPath) withStars() layoutsByPath {
	groups, short := map[string][]string{}, maps.Clone(layouts)
	for _, path := range slices.Sorted(maps.Keys(layouts)) {
		groups[starred(path)] = append(groups[starred(path)], path)
	}
	for star, paths := range groups {
		alike := layouts.commonest(paths)
		if _, taken := layouts[star]; taken || len(alike) < 2 {
			continue
		}
		short[star] = layouts[alike[0]]
		for _, path := range alike {
			delete(short, path)
		}
	}
	return short
}

// commonest returns the largest set of paths that have the same layout.
func (layouts layoutsByPath) commonest(paths []string) (most []string) {
	for len(paths) > len(most) {
		first := layouts[paths[0]]
		alike := list.Filter(paths, func(path string) bool {
			return layouts[path].Given == first.Given && layouts[path].Attr.Equal(first.Attr)
		})
		if len(alike) > len(most) {
			most = alike
		}
		paths = list.Without(paths, alike)
	}
	return most
}

func (p *shardingPlan) layoutText(arg client.PlannedArg) string {
	switch {
	case arg.Attr == nil:
		return "false"
	case !arg.Attr.Mesh().Equal(p.mesh):
		return fmt.Sprintf("{ %s, mesh = %s }", quoted(arg.Attr.Spec()+givenMark), meshText(arg.Attr.Mesh()))
	case arg.Given:
		return quoted(arg.Attr.Spec() + givenMark)
	default:
		return quoted(arg.Attr.Spec())
	}
}

func meshText(m *mesh.Mesh) string {
	if inOrder := slices.Equal(m.IDs(), list.Range(0, m.Size())); inOrder && m.Rank() > 0 {
		return quoted(m.String())
	}
	shape, ids := numbersText(m.Shape()), numbersText(m.IDs())
	names := strings.Join(list.Map(m.Names(), quoted), ", ")
	return fmt.Sprintf("tl.mesh { shape = %s, names = { %s }, ids = %s }", shape, names, ids)
}

func numbersText(numbers []int) string {
	return "{ " + strings.Join(list.Map(numbers, strconv.Itoa), ", ") + " }"
}

var unquotable = regexp.MustCompile(`[\x00-\x1f\x7f"\\]`)

// quoted writes a string of Lua 5.1, on one line.
func quoted(text string) string {
	escape := func(c string) string { return fmt.Sprintf(`\%03d`, c[0]) }
	return `"` + unquotable.ReplaceAllStringFunc(text, escape) + `"`
}

func loadPlan(c call) int {
	in := c.arg(1, "the plan")
	table, ok := in.value.(*lua.LTable)
	if !ok {
		in.wrong("a table, as a plan prints it")
	}
	// The version comes first, since another one may have other keys.
	if version := in.part("version", table.RawGetString("version")).int(); version != planVersion {
		c.fail("the plan is of version %d, but this release reads only version %d", version, planVersion)
	}
	option := in.options("version", "mesh", "args", "ops")
	p := &shardingPlan{mesh: or(option("mesh"), input.mesh, nil)}
	p.args = items(option("args"), p.readArgument)
	p.ops = items(option("ops"), p.readOp)
	p.fields = c.toLua(map[string]any{"mesh": p.mesh}).(*lua.LTable)
	return c.push(p)
}

// readArgument takes one layout, or a table of them by path.
func (p *shardingPlan) readArgument(in input) layoutsByPath {
	table, isTable := in.value.(*lua.LTable)
	if !isTable || tables.LastIndex(table) > 0 {
		return layoutsByPath{"": p.readLayout(in)}
	}
	in.c.readTable(table)
	layouts := layoutsByPath{}
	for _, path := range stringKeys(table) {
		layouts[path] = p.readLayout(in.part("the layout of "+path, table.RawGetString(path)))
	}
	return layouts
}

// readLayout takes what layoutText writes.
func (p *shardingPlan) readLayout(in input) client.PlannedArg {
	if in.value == lua.LFalse {
		return client.PlannedArg{}
	}
	m := p.mesh
	if table, hasOwnMesh := in.value.(*lua.LTable); hasOwnMesh {
		in.c.readTable(table)
		if len(stringKeys(table)) > 1 || tables.LastIndex(table) > 1 {
			in.wrong(`a layout and its mesh, such as { "[x,-]", mesh = "x=2" }`)
		}
		m = in.part("mesh", table.RawGetString("mesh")).mesh()
		in.value = tables.At(table, 1)
	}
	text, given := strings.CutSuffix(strings.TrimSpace(in.text()), givenMark)
	attrs := in.specs(m, text)
	if len(attrs) != 1 {
		in.wrong(`one layout, such as "[x,-]"`)
	}
	return client.PlannedArg{Attr: attrs[0], Given: given}
}

func (p *shardingPlan) readOp(in input) client.PlannedOp {
	table, ok := in.value.(*lua.LTable)
	if !ok || tables.LastIndex(table) != 2 || len(list.Without(stringKeys(table), []string{"at"})) > 0 {
		in.wrong("a table like { op, layouts, at = numbers }")
	}
	in.c.readTable(table)
	layouts := in.part("the layouts of an op", tables.At(table, 2))
	args, results, ok := strings.Cut(layouts.text(), "->")
	if !ok {
		layouts.wrong(`like "[x,-] [-,y] -> [x,y]"`)
	}
	return client.PlannedOp{
		Op:      in.part("an op", tables.At(table, 1)).text(),
		At:      in.part("at", table.RawGetString("at")).ints(),
		Args:    layouts.specs(p.mesh, args),
		Results: layouts.specs(p.mesh, results),
	}
}

// specPattern matches what [mesh.Attr.Spec] writes: the splits, and perhaps a reduction and its axes.
var specPattern = regexp.MustCompile(`\[([^][]*)\](?:\s+pending\s+(\w+)\s+over\s+([^\s[]+))?`)

// specs reads the layouts in a part of the input's text.
func (in input) specs(m *mesh.Mesh, text string) []*mesh.Attr {
	if m == nil {
		in.c.fail("the plan needs a mesh")
	}
	if leftOver := specPattern.ReplaceAllString(text, ""); strings.TrimSpace(leftOver) != "" {
		in.wrong(`written like "[x*y,-]" or "[x,-] pending sum over y"`)
	}
	word := func(text string) input { return in.part(in.name, lua.LString(text)) }
	return list.Map(specPattern.FindAllStringSubmatch(text, -1), func(match []string) *mesh.Attr {
		splits, reduction, axes := match[1], match[2], match[3]
		attr, err := m.Spec(splits)
		in.c.check(err)
		if reduction == "" {
			return attr
		}
		pending := list.Map(list.Map(strings.Split(axes, ","), word), meshAxis(m))
		attr, err = m.Attr(attr.Splits(), pending, word(reduction).combiner())
		in.c.check(err)
		return attr
	})
}
