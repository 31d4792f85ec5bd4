package bindings

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/tensorfile"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
)

func (m *Module) openFiles() {
	m.define(functions{"load": load, "save": save, "list_files": listFiles})
}

// scriptFiles is the files that a script may read. Unlike other file systems, it takes any path that the system does.
type scriptFiles struct{ options *Options }

func (s scriptFiles) Open(name string) (fs.File, error) {
	switch {
	case !s.options.Confined:
		return os.Open(name)
	case s.options.Files != nil:
		return s.options.Files.Open(path.Clean(name))
	}
	return nil, errNoFiles(name)
}

// Stat does not open the file, which for a named pipe would wait for a writer.
func (s scriptFiles) Stat(name string) (fs.FileInfo, error) {
	switch {
	case !s.options.Confined:
		return os.Stat(name)
	case s.options.Files != nil:
		return fs.Stat(s.options.Files, path.Clean(name))
	}
	return nil, errNoFiles(name)
}

func errNoFiles(name string) error {
	return fmt.Errorf("cannot read %q: the sandbox has been granted no files", name)
}

func (m *Module) files() fs.FS { return scriptFiles{&m.options} }

func (c call) open(name string) fs.File {
	file, err := c.files().Open(name)
	c.check(err)
	return file
}

// exists tells the Lua library whether the script can open a file.
func exists(c call) int {
	file, err := c.files().Open(c.CheckString(1))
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
	name := c.arg(1, "path").text()
	option := c.arg(2, "options").options("attr")
	file, err := c.client.Load(c.context(), c.files(), name, option("attr").attrsByPath())
	c.check(err)
	if tensorfile.IsSingle(name) {
		return c.push(file.Get(""))
	}
	arrays := map[string]*client.Array{}
	for _, named := range file.Arrays {
		arrays[named.Name] = named.Array
	}
	flat := c.toLua(arrays).(*lua.LTable)
	flat.Metatable = flatTag.new(c.LState, file.Structure)
	return c.push(flat)
}

// attrsByPath takes a tree of dist-attrs, which may be left out.
func (in input) attrsByPath() map[string]*mesh.Attr {
	if !in.given() {
		return nil
	}
	attrs := map[string]*mesh.Attr{}
	paths := in.c.flatten(in.value).paths()
	for i, attr := range in.attrs() {
		attrs[paths[i]] = attr
	}
	return attrs
}

func save(c call) int {
	name, value := c.writable(c.arg(1, "path")), c.Get(2)
	flat := c.byPath(value)
	isTable, wantsTable := value.Type() == lua.LTTable, !tensorfile.IsSingle(name)
	if isTable != wantsTable || value == lua.LNil {
		const rule = "a .npy file holds one tensor, and other formats a table of them"
		c.fail("%s; got %s for %s", rule, c.describe(value), name)
	}
	var file client.TensorFile
	file.Structure, _ = flatTag.text(flat.Metatable)
	for _, path := range stringKeys(flat) {
		leaf := input{c, strings.TrimSpace("the value " + path), flat.RawGetString(path)}
		file.Arrays = append(file.Arrays, client.NamedArray{Name: path, Array: as[*client.Array](leaf)})
	}
	c.check(c.client.Save(c.context(), name, file))
	return 0
}

// stored lets a function of stdlib read tensors one at a time, as host.stored(caller, paths, body). It opens the files,
// calls body with a list of all their tensors, and closes them. Errors are blamed on the caller, a function's name.
func stored(c call) int {
	paths, body := items(c.arg(2, "paths"), input.text), c.CheckFunction(3)
	c = c.current(c.CheckString(1))
	entries := []any{}
	for _, path := range paths {
		handle := c.open(path)
		defer handle.Close() //nolint:errcheck // It is only read.
		file, err := tensorfile.Open(c.context(), handle, path)
		c.check(err)
		for _, entry := range file.Entries {
			entries = append(entries, c.storedEntry(path, entry))
		}
	}
	return pushAll(c, c.invoke(body, c.toLua(entries)), nil)
}

// storedEntry describes a tensor in a file with an abstract one. Its function read(attr?) gives the values.
func (c call) storedEntry(path string, entry tensorfile.Entry) map[string]any {
	abstract, err := client.Abstract(entry.Type, nil)
	c.check(err)
	read := c.function(c.name, func(c call) int {
		attr := or(c.arg(1, "attr"), as[*mesh.Attr], nil)
		return c.result(c.client.Assemble(entry.Type, attr, entry.Map))
	})
	return map[string]any{"path": path, "name": entry.Name, "tensor": abstract, "read": read}
}
