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
	"github.com/tlua/tlua/internal/mesh"
	"github.com/tlua/tlua/internal/runtime/client"
	"github.com/tlua/tlua/internal/spell"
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
	attrs, names := map[string]*mesh.Attr{}, list.Map(file.Entries(), func(e tensorfile.Entry) string { return e.Name })
	if layouts.given() {
		paths := c.flatten(layouts.value).paths()
		for i, attr := range layouts.attrs() {
			attrs[paths[i]] = attr
		}
	}
	for _, path := range slices.Sorted(maps.Keys(attrs)) {
		if !slices.Contains(names, path) {
			c.fail("attr names what %s does not hold: %w", name, spell.Unknown("tensor", path, names))
		}
	}
	arrays := map[string]*client.Array{}
	for _, entry := range file.Entries() {
		if arrays[entry.Name], err = c.client.Assemble(entry.Type, attrs[entry.Name], entry.Read); err != nil {
			c.fail("%s: %v", strings.TrimSpace(name+" "+entry.Name), err)
		}
		c.check(c.context().Err())
	}
	if tensorfile.IsSingle(name) {
		return c.push(arrays[""])
	}
	return c.push(arrays)
}

// eachStored visits the entries of the file of argument 2, for the library function that argument 1 names.
func eachStored(c call, visit func(c call, entry tensorfile.Entry)) {
	name := c.CheckString(2)
	c = c.current(c.CheckString(1))
	handle := c.open(name)
	defer handle.Close() //nolint:errcheck // It is only read.
	file, err := tensorfile.Open(handle, name)
	c.check(err)
	for _, entry := range file.Entries() {
		visit(c, entry)
	}
}

// stored gives the Lua library what a file holds, as abstract tensors by name.
func stored(c call) int {
	arrays := map[string]*client.Array{}
	eachStored(c, func(c call, entry tensorfile.Entry) {
		a, err := client.Abstract(entry.Type, nil)
		c.check(err)
		arrays[entry.Name] = a
	})
	return c.push(arrays)
}

// readStored gives the Lua library one tensor of a file, by its name and perhaps a dist-attr.
func readStored(c call) (results int) {
	name, attr := c.CheckString(3), or(c.arg(4, "attr"), as[*mesh.Attr], nil)
	eachStored(c, func(c call, entry tensorfile.Entry) {
		if entry.Name == name {
			results = c.result(c.client.Assemble(entry.Type, attr, entry.Read))
		}
	})
	return results
}

func save(c call) int {
	name, flat := c.writable(c.arg(1, "path")), c.byPath(c.Get(2))
	if isTable := c.Get(2).Type() == lua.LTTable; isTable == tensorfile.IsSingle(name) || c.Get(2) == lua.LNil {
		c.fail("a .npy file holds one tensor, and other formats a table of them; got %s for %s", c.describe(c.Get(2)), name)
	}
	c.check(tensorfile.Save(name, list.Map(stringKeys(flat), func(path string) tensorfile.Item {
		a := as[*client.Array](input{c, strings.TrimSpace("the value " + path), flat.RawGetString(path)})
		return tensorfile.Item{Name: path, Type: a.Type(), Tensor: func() (*tensor.Tensor, error) { return c.client.Fetch(c.context(), a) }}
	})))
	return 0
}
