package bindings

import (
	"bytes"
	"fmt"
	"math/big"
	"strconv"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/guard"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
)

// arguments is what the choice of a jitted function's program depends on.
type arguments struct {
	// key describes the structure of the trees, their plain values, and the signatures of their tensors.
	key []byte
	// roots are for the guard: the arguments, the function, and then the objects in the arguments that no key can
	// describe, such as functions and metatables.
	roots []lua.LValue
	// arrays are the tensors that the key has yet to describe.
	arrays []*client.Array
}

// describeArguments adds the arguments to a key, and to roots that already hold them and the function.
// Each argument gives its structure, with braces for a table and a dot for a leaf, and then its leaves.
func describeArguments(key []byte, roots []lua.LValue, in forest) arguments {
	args := arguments{key: key, roots: roots, arrays: in.arrays}
	for _, t := range in.trees {
		args.addBranch(t.root)
		for _, leaf := range t.leaves {
			args.addLeaf(leaf)
		}
		args.key = append(args.key, 0)
	}
	return args
}

// tracedKey is the helper that gives stdlib the key of its arguments while a function is being traced, and else nil.
func tracedKey(c call) int {
	if !c.client.Tracing() {
		return c.push(lua.LNil)
	}
	return c.push(string(describeArguments(nil, nil, c.gather(c.from(1)...)).key))
}

// keysOf returns the key of each argument alone.
func keysOf(in forest) (keys []string) {
	for i, arrays := range in.arraysByTree() {
		alone := forest{in.trees[i : i+1], arrays}
		keys = append(keys, string(describeArguments(nil, nil, alone).key))
	}
	return keys
}

func (args *arguments) addBranch(b *branch) {
	if b == nil {
		args.key = append(args.key, '.')
		return
	}
	args.key = append(args.key, '{')
	if isTag(b.meta) { // Our own tags are equal if their texts are. Any other metatable is left to the guard.
		args.key = appendMetatable(args.key, b.meta)
	} else {
		args.addValue(b.meta)
	}
	for k, child := range b.children {
		args.addValue(b.keys[k])
		args.addBranch(child)
	}
	args.key = append(args.key, '}')
}

func (args *arguments) addLeaf(leaf lua.LValue) {
	if !isTensor(leaf) {
		args.addValue(leaf)
		return
	}
	// A plan may have laid the tensor out, so that the leaf itself is out of date.
	args.key = append(append(args.key, 'T'), args.arrays[0].Signature()...)
	args.arrays = args.arrays[1:]
}

func (args *arguments) addValue(v lua.LValue) {
	if isPlain(v) {
		args.key = appendValue(args.key, v)
		return
	}
	args.key = append(args.key, '@')
	args.roots = append(args.roots, v)
}

// isPlain reports whether appendValue describes all that matters of a value.
func isPlain(v lua.LValue) bool {
	switch v := v.(type) {
	case *lua.LTable, *lua.LFunction, *lua.LState:
		return false
	case *lua.LUserData:
		return isTensor(v) || signature(v) != ""
	}
	return true
}

// sameLeaf reports whether two leaves are both tensors, or else are the same value.
func sameLeaf(a, b lua.LValue) bool { return bytes.Equal(appendValue(nil, a), appendValue(nil, b)) }

// appendValue describes a leaf. All tensors look the same.
func appendValue(key []byte, v lua.LValue) []byte {
	switch v := v.(type) {
	case lua.LString:
		return append(append(strconv.AppendInt(key, int64(len(v)), 10), '"'), v...)
	case lua.LNumber:
		return append(strconv.AppendFloat(append(key, '#'), float64(v), 'b', -1, 64), ';')
	case *lua.LUserData:
		if isTensor(v) {
			return append(key, 'T')
		}
		if text := signature(v); text != "" {
			return append(append(key, text...), ';')
		}
	}
	return append(append(key, v.String()...), ';') // The others show their address.
}

// signature is the [guard.Signature] of the module's values.
func signature(v *lua.LUserData) string {
	switch value := v.Value.(type) {
	case *client.Array:
		return value.Signature()
	case *mesh.Attr, *mesh.Mesh, *big.Int:
		return value.(fmt.Stringer).String()
	}
	return ""
}

// lifetime tells whether a value that a traced function has stored can be an output of its program.
func (m *Module) lifetime(v *lua.LUserData) guard.Lifetime {
	a, isTensor := v.Value.(*client.Array)
	switch {
	case !isTensor || !a.Traced():
		return guard.Constant
	case m.client.InScope(a):
		return guard.Computed
	}
	return guard.Lost
}

// pinObjects has a guard insist on the functions and metatables among some results, since a program that is used
// again returns the same ones.
func pinObjects(recording *guard.Recording, results forest) {
	for _, v := range results.objects() {
		if !isPlain(v) && !isTag(v) {
			recording.Pin(v)
		}
	}
}
