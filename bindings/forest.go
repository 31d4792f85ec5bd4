package bindings

import (
	"iter"
	"slices"
	"strconv"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/client"
)

// arrayPaths yields, for each tensor in order, the number of its tree and its path there.
func (f forest) arrayPaths() iter.Seq2[int, string] {
	return func(yield func(tree int, path string) bool) {
		for number, t := range f.trees {
			for i, path := range t.paths() {
				if isTensor(t.leaves[i]) && !yield(number, path) {
					return
				}
			}
		}
	}
}

// arrayNames names each tensor as tl.save does when it is given the values as one list: "0", "1.blocks.0.q".
func (f forest) arrayNames() (names []string) {
	for number, path := range f.arrayPaths() {
		name := strconv.Itoa(number)
		if f.trees[number].root != nil {
			name += "." + path
		}
		names = append(names, name)
	}
	return names
}

// arraysByTree returns the tensors of each value.
func (f forest) arraysByTree() [][]*client.Array {
	rest := f.arrays
	return list.Map(f.trees, func(t tree) (own []*client.Array) {
		count := len(t.appendArrays(nil))
		own, rest = rest[:count], rest[count:]
		return own
	})
}

// otherLeaves returns the leaves that are neither tensors nor nil.
func (f forest) otherLeaves() (leaves []lua.LValue) {
	for _, t := range f.trees {
		for _, leaf := range t.leaves {
			if !isTensor(leaf) && leaf != lua.LNil {
				leaves = append(leaves, leaf)
			}
		}
	}
	return leaves
}

// objects returns the metatables, and the leaves that are not tensors.
func (f forest) objects() []lua.LValue {
	objects := f.otherLeaves()
	var addMetatables func(b *branch)
	addMetatables = func(b *branch) {
		if b == nil {
			return
		}
		if b.meta != lua.LNil {
			objects = append(objects, b.meta)
		}
		for _, child := range b.children {
			addMetatables(child)
		}
	}
	for _, t := range f.trees {
		addMetatables(t.root)
	}
	return objects
}

// withoutValues returns a forest of the same structure that keeps none of the tensors alive.
func (f forest) withoutValues() forest {
	blank := blankTensor()
	erase := func(leaf lua.LValue) lua.LValue {
		if isTensor(leaf) {
			return blank
		}
		return leaf
	}
	trees := list.Map(f.trees, func(t tree) tree { return tree{t.root, list.Map(t.leaves, erase)} })
	return forest{trees, make([]*client.Array, len(f.arrays))}
}

// loneTensors returns the structure of some values that are each a tensor.
func loneTensors(count int) forest {
	lone := tree{leaves: []lua.LValue{blankTensor()}}
	return forest{slices.Repeat([]tree{lone}, count), make([]*client.Array, count)}
}

// blankTensor returns a leaf that only marks the place of a tensor.
func blankTensor() lua.LValue { return &lua.LUserData{Value: (*client.Array)(nil)} }
