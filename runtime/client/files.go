package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/internal/tensorfile"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// TensorFile is the contents of a .npy, .npz or .safetensors file.
type TensorFile struct {
	// Arrays are in the file's order. A .npy file has one, whose name is "".
	Arrays []NamedArray
	// Structure is what a script's tl.save records of a tree besides its names, or "". Pass it on to copy a file whole.
	Structure string
}

// NamedArray is an array with its name in a file, such as "blocks.0.q".
type NamedArray struct {
	Name  string
	Array *Array
}

// Get returns the array of a name, or nil.
func (f TensorFile) Get(name string) *Array {
	i := slices.IndexFunc(f.Arrays, func(a NamedArray) bool { return a.Name == name })
	if i < 0 {
		return nil
	}
	return f.Arrays[i].Array
}

// Load reads a file in the format that its extension names. A tensor that has a dist-attr in attrs is read a device's
// block at a time, and is never whole in memory.
func (c *Client) Load(ctx context.Context, files fs.FS, name string, attrs map[string]*mesh.Attr) (TensorFile, error) {
	if ctx == nil || files == nil {
		return TensorFile{}, errors.New("the context or the file system is nil")
	}
	handle, err := files.Open(name)
	if err != nil {
		return TensorFile{}, err
	}
	defer handle.Close() //nolint:errcheck // It is only read.
	file, err := tensorfile.Open(ctx, handle, name)
	if err != nil {
		return TensorFile{}, err
	}
	if err := checkAttrNames(attrs, file.Entries); err != nil {
		return TensorFile{}, fmt.Errorf("attr names what %s does not hold: %w", name, err)
	}

	loaded := TensorFile{Structure: file.Structure}
	for _, entry := range file.Entries {
		array, err := c.Assemble(entry.Type, attrs[entry.Name], entry.Read)
		if err != nil {
			return TensorFile{}, fmt.Errorf("%s: %w", strings.TrimSpace(name+" "+entry.Name), err)
		}
		loaded.Arrays = append(loaded.Arrays, NamedArray{entry.Name, array})
	}
	return loaded, nil
}

func checkAttrNames(attrs map[string]*mesh.Attr, entries []tensorfile.Entry) error {
	names := list.Map(entries, func(e tensorfile.Entry) string { return e.Name })
	slices.Sort(names)
	for _, name := range slices.Sorted(maps.Keys(attrs)) {
		if _, held := slices.BinarySearch(names, name); !held {
			return spell.Unknown("tensor", name, names)
		}
	}
	return nil
}

// Save writes a file in the format that its extension names, fetching one array at a time. Whatever goes wrong, the
// path holds either its old contents or all of the new.
func (c *Client) Save(ctx context.Context, path string, file TensorFile) error {
	if ctx == nil {
		return errors.New("the context is nil")
	}
	items := make([]tensorfile.Item, len(file.Arrays))
	for i, named := range file.Arrays {
		if named.Array == nil {
			return fmt.Errorf("array %q is nil", named.Name)
		}
		fetch := func() (*tensor.Tensor, error) { return c.Fetch(ctx, named.Array) }
		items[i] = tensorfile.Item{Name: named.Name, Type: named.Array.Type(), Tensor: fetch}
	}
	return tensorfile.Save(ctx, path, file.Structure, items)
}
