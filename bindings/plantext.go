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

// planVersion is that of the text of a plan. Every release reads all the earlier ones.
const planVersion = 1

// givenMark follows the layout of an argument that was sharded before planning.
const givenMark = " given"

// starred returns a path with * for each index of a list.
func starred(path string) string {
	return strings.Join(list.Map(strings.Split(path, "."), func(key string) string {
		if _, err := strconv.Atoi(key); err == nil {
			return "*"
		}
		return key
	}), ".")
}

// String writes the plan as a chunk of Lua that returns it.
func (p *shardingPlan) String() string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	line("return tl.load_plan {\n  version = %d,", planVersion)
	if p.mesh != nil {
		line("  mesh = %s,", meshText(p.mesh))
	}
	line("  args = {")
	for _, layouts := range p.args {
		if lone, ok := layouts[""]; ok && len(layouts) == 1 {
			line("    %s,", p.argText(lone))
			continue
		}
		line("    {")
		layouts = merged(layouts)
		for _, path := range slices.Sorted(maps.Keys(layouts)) {
			line("      [%s] = %s,", quoted(path), p.argText(layouts[path]))
		}
		line("    },")
	}
	line("  },\n  ops = {")
	specs := func(attrs []*mesh.Attr) []string { return list.Map(attrs, (*mesh.Attr).Spec) }
	for _, o := range p.ops {
		if o.Source != "" {
			line("    -- %s", strings.Trim(quoted(o.Source), `"`))
		}
		at := ""
		if o.At != nil {
			at = ", at = " + numbersText(o.At)
		}
		line("    { %s,\n      %s%s },", quoted(o.Op), quoted(strings.Join(slices.Concat(specs(o.Args), []string{"->"}, specs(o.Results)), " ")), at)
	}
	return text.String() + "  },\n}"
}

// merged writes the commonest layout of the paths that differ only in their indices under one starred path.
func merged(layouts map[string]client.PlannedArg) map[string]client.PlannedArg {
	same := func(a, b client.PlannedArg) bool { return a.Given == b.Given && a.Attr.Equal(b.Attr) }
	groups, short := map[string][]string{}, maps.Clone(layouts)
	for _, path := range slices.Sorted(maps.Keys(layouts)) {
		groups[starred(path)] = append(groups[starred(path)], path)
	}
	for star, paths := range groups {
		var most []string
		for rest := paths; len(rest) > len(most); {
			like := list.Filter(rest, func(path string) bool { return same(layouts[path], layouts[rest[0]]) })
			if rest = list.Without(rest, like); len(like) > len(most) {
				most = like
			}
		}
		if _, taken := layouts[star]; !taken && len(most) > 1 {
			short[star] = layouts[most[0]]
			for _, path := range most {
				delete(short, path)
			}
		}
	}
	return short
}

func (p *shardingPlan) argText(arg client.PlannedArg) string {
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
	if m.Rank() > 0 && slices.Equal(m.IDs(), list.Range(0, m.Size())) {
		return quoted(m.String())
	}
	names := strings.Join(list.Map(m.Names(), quoted), ", ")
	return fmt.Sprintf("tl.mesh { shape = %s, names = { %s }, ids = %s }", numbersText(m.Shape()), names, numbersText(m.IDs()))
}

func numbersText(numbers []int) string {
	return "{ " + strings.Join(list.Map(numbers, strconv.Itoa), ", ") + " }"
}

var unquotable = regexp.MustCompile(`[\x00-\x1f\x7f"\\]`)

// quoted writes a string of Lua 5.1, on one line.
func quoted(text string) string {
	return `"` + unquotable.ReplaceAllStringFunc(text, func(c string) string { return fmt.Sprintf(`\%03d`, c[0]) }) + `"`
}

func loadPlan(c call) int {
	table, _ := c.Get(1).(*lua.LTable)
	if table != nil {
		if version := (input{c, "version", table.RawGetString("version")}); version.int() != planVersion {
			c.fail("the plan is of version %d, but this release reads only version %d", version.int(), planVersion)
		}
	} else {
		c.arg(1, "the plan").wrong("a table, as a plan prints it")
	}
	option := c.arg(1, "the plan").options("version", "mesh", "args", "ops")
	p := &shardingPlan{mesh: or(option("mesh"), input.mesh, nil)}
	p.args, p.ops = items(option("args"), p.readArgument), items(option("ops"), p.readOp)
	p.fields = c.toLua(map[string]any{"mesh": p.mesh}).(*lua.LTable)
	return c.push(p)
}

func (p *shardingPlan) readArgument(in input) map[string]client.PlannedArg {
	table, ok := in.value.(*lua.LTable)
	if !ok || tables.LastIndex(table) > 0 {
		return map[string]client.PlannedArg{"": p.readLayout(in)}
	}
	layouts := map[string]client.PlannedArg{}
	for _, path := range stringKeys(table) {
		layouts[path] = p.readLayout(input{in.c, "the layout of " + path, table.RawGetString(path)})
	}
	return layouts
}

func (p *shardingPlan) readLayout(in input) client.PlannedArg {
	m := p.mesh
	if table, ok := in.value.(*lua.LTable); ok {
		if len(stringKeys(table)) > 1 || tables.LastIndex(table) > 1 {
			in.wrong(`a layout and its mesh, such as { "[x,-]", mesh = "x=2" }`)
		}
		m, in.value = input{in.c, "mesh", table.RawGetString("mesh")}.mesh(), tables.At(table, 1)
	} else if in.value == lua.LFalse {
		return client.PlannedArg{}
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
	layouts := input{in.c, "the layouts of an op", tables.At(table, 2)}
	args, results, ok := strings.Cut(layouts.text(), "->")
	if !ok {
		layouts.wrong(`like "[x,-] [-,y] -> [x,y]"`)
	}
	return client.PlannedOp{
		Op: input{in.c, "an op", tables.At(table, 1)}.text(), At: input{in.c, "at", table.RawGetString("at")}.ints(),
		Args: layouts.specs(p.mesh, args), Results: layouts.specs(p.mesh, results),
	}
}

// specPattern matches what [mesh.Attr.Spec] writes.
var specPattern = regexp.MustCompile(`\[([^][]*)\](?:\s+pending\s+(\w+)\s+over\s+([^\s[]+))?`)

// specs reads some layouts in a part of the input.
func (in input) specs(m *mesh.Mesh, text string) []*mesh.Attr {
	if m == nil {
		in.c.fail("the plan needs a mesh")
	}
	if strings.TrimSpace(specPattern.ReplaceAllString(text, "")) != "" {
		in.wrong(`written like "[x*y,-]" or "[x,-] pending sum over y"`)
	}
	return list.Map(specPattern.FindAllStringSubmatch(text, -1), func(match []string) *mesh.Attr {
		attr, err := m.Spec(match[1])
		if in.c.check(err); match[2] != "" {
			word := func(text string) input { return input{in.c, in.name, lua.LString(text)} }
			attr, err = m.Attr(attr.Splits(), list.Map(list.Map(strings.Split(match[3], ","), word), meshAxis(m)), word(match[2]).combiner())
			in.c.check(err)
		}
		return attr
	})
}
