package bindings

import (
	"strconv"

	"github.com/tlua/tlua/runtime/client"
)

func export(c call, comp *computation) int {
	return c.result(comp.StableHLOWith(c.context(), comp.names))
}

// arrayPaths names each tensor as tl.save does when it is given the values as one list.
func (f forest) arrayPaths() (names []string) {
	for number, t := range f.trees {
		for i, path := range t.paths() {
			if t.root != nil {
				path = "." + path
			}
			if _, ok := is[*client.Array](t.leaves[i]); ok {
				names = append(names, strconv.Itoa(number)+path)
			}
		}
	}
	return names
}
