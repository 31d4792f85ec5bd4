package bindings

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/bindings/internal/tensorfile"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func (m *Module) openFiles() { m.define(functions{"load": load, "save": save}) }

// tryOpen opens a file that the script may read.
func (c call) tryOpen(name string) (fs.File, error) {
	switch {
	case !c.options.Confined:
		return os.Open(name)
	case c.options.Files != nil:
		return c.options.Files.Open(path.Clean(name))
	}
	return nil, fmt.Errorf("cannot read %q: the sandbox has been granted no files", name)
}

func (c call) open(name string) fs.File {
	file, err := c.tryOpen(name)
	c.check(err)
	return file
}

// exists tells the Lua library whether the script can open a file.
func exists(c call) int {
	file, err := c.tryOpen(c.CheckString(1))
	return c.push(err == nil && file.Close() == nil)
}

// writable returns a path that the script may write to.
func (c call) writable(in input) string {
	if c.options.Confined {
		c.fail("cannot write %q in a sandbox", in.text())
	}
	return in.text()
}

func load(c call) int {
	name, layouts := c.arg(1, "path").text(), c.arg(2, "options").options("attr")("attr")
	handle := c.open(name)
	defer handle.Close() //nolint:errcheck // It is only read.
	file, err := tensorfile.Open(handle, name)
	c.check(err)
	attrs, names := map[string]*mesh.Attr{}, list.Map(file.Entries, func(e tensorfile.Entry) string { return e.Name })
	if layouts.given() {
		paths := c.flatten(layouts.value).paths()
		for i, attr := range layouts.attrs() {
			attrs[paths[i]] = attr
		}
	}
	slices.Sort(names)
	for _, path := range slices.Sorted(maps.Keys(attrs)) {
		if _, held := slices.BinarySearch(names, path); !held {
			c.fail("attr names what %s does not hold: %w", name, spell.Unknown("tensor", path, names))
		}
	}
	arrays := map[string]*client.Array{}
	for _, entry := range file.Entries {
		if arrays[entry.Name], err = c.client.Assemble(entry.Type, attrs[entry.Name], entry.Read); err != nil {
			c.fail("%s: %v", strings.TrimSpace(name+" "+entry.Name), err)
		}
		c.check(c.context().Err())
	}
	if tensorfile.IsSingle(name) {
		return c.push(arrays[""])
	}
	flat := c.toLua(arrays).(*lua.LTable)
	flat.Metatable = flatTag.new(c.LState, file.Structure)
	return c.push(flat)
}

// stored is the helper through which a function of stdlib reads tensors one at a time. It takes that function's name, a
// list of paths, and a body that runs while the files are open. The body is given a list of all their entries, each with
// its path, its name, an abstract tensor, and a function that reads it, perhaps with a dist-attr.
func stored(c call) int {
	paths, body, entries := items(c.arg(2, "paths"), input.text), c.CheckFunction(3), []any{}
	c = c.current(c.CheckString(1))
	for _, path := range paths {
		handle := c.open(path)
		defer handle.Close() //nolint:errcheck // It is only read.
		file, err := tensorfile.Open(handle, path)
		c.check(err)
		for _, entry := range file.Entries {
			abstract, err := client.Abstract(entry.Type, nil)
			c.check(err)
			entries = append(entries, map[string]any{"path": path, "name": entry.Name, "tensor": abstract, "read": c.function(c.name, func(c call) int {
				return c.result(c.client.Assemble(entry.Type, or(c.arg(1, "attr"), as[*mesh.Attr], nil), entry.Read))
			})})
		}
	}
	return pushAll(c, c.invoke(body, c.toLua(entries)), nil)
}

func save(c call) int {
	name, flat := c.writable(c.arg(1, "path")), c.byPath(c.Get(2))
	if isTable := c.Get(2).Type() == lua.LTTable; isTable == tensorfile.IsSingle(name) || c.Get(2) == lua.LNil {
		c.fail("a .npy file holds one tensor, and other formats a table of them; got %s for %s", c.describe(c.Get(2)), name)
	}
	structure, _ := flatTag.text(flat.Metatable)
	c.check(tensorfile.Save(c.context(), name, structure, list.Map(stringKeys(flat), func(path string) tensorfile.Item {
		a := as[*client.Array](input{c, strings.TrimSpace("the value " + path), flat.RawGetString(path)})
		return tensorfile.Item{Name: path, Type: a.Type(), Tensor: func() (*tensor.Tensor, error) { return c.client.Fetch(c.context(), a) }}
	})))
	return 0
}
