package guard

import (
	"fmt"
	"iter"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// shapes yields each object of the guard in order, with the place where it is first found.
func (g *Guard) shapes() iter.Seq2[place, *shape] {
	return func(yield func(place, *shape) bool) {
		for _, r := range g.reads {
			if s, ok := r.want.(*shape); ok && !yield(r.from, s) {
				return
			}
			all, ok := r.want.(*snapshot)
			if !ok {
				continue
			}
			for i, want := range all.wants {
				key := all.wants[i-i%2] // Keys and values alternate.
				if s, ok := want.(*shape); ok && !yield(fieldOf(r.from.owner, key), s) {
					return
				}
			}
		}
	}
}

// name returns a place as a script would write it, such as "config.layers[2]". It is "" for a root.
func (g *Guard) name(p place) string {
	var n namer
	for origin, s := range g.shapes() {
		n.origins, n.shapes = append(n.origins, origin), append(n.shapes, s)
	}
	return n.name(p)
}

// namer holds, for each object, where it is first found and its shape.
type namer struct {
	origins []place
	shapes  []*shape
}

func (n namer) name(p place) string {
	owner, ok := p.owner.(object)
	if !ok || p.part == environment {
		return ""
	}
	path := n.name(n.origins[owner.index])
	switch p.part {
	case upvalue:
		if code := n.shapes[owner.index].code; code != nil {
			return code.DbgUpvalues[int(p.key.(lua.LNumber))]
		}
	case field:
		if name, ok := p.key.(lua.LString); ok {
			return strings.TrimPrefix(path+"."+string(name), ".")
		}
		return fmt.Sprintf("%s[%v]", path, p.key)
	case length:
		return "#" + path
	case metatable:
		return "getmetatable(" + path + ")"
	}
	return path
}
