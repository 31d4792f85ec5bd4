package bindings

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
)

// structure is what the paths of a flat table leave unsaid about its tree. Most trees need none of it. As JSON it is
// the text of the table's tag, and is stored in tensor files, so its fields may grow but never change.
//
// The tree { { w = x }, {}, ["7"] = y } has the paths "0.w" and "7", and the structure
// {"keys":{"7":["7"]},"empty":[[2]]}.
type structure struct {
	// Keys gives the keys of each leaf whose path would be read as other keys.
	Keys map[string]keyPath `json:"keys,omitempty"`
	// Empty lists the empty tables, which no path leads through.
	Empty []keyPath `json:"empty,omitempty"`
	// Flat lists the flat tables inside the tree.
	Flat []innerFlat `json:"flat,omitempty"`
	// Sparse says that the tree itself skips numbers, so that no gap stands for an empty table.
	Sparse bool `json:"sparse,omitempty"`
}

type innerFlat struct {
	At        keyPath   `json:"at"`
	Structure structure `json:"structure"`
}

// keyPath is the Lua keys, strings and numbers, that lead from the root of a tree to one of its entries.
type keyPath []lua.LValue

// A number in a path is read as a list index only below maxIndex. A larger one is more likely an id or a date.
const maxIndex = 1 << 20

// keysOf returns the keys that a path stands for. Unless s knows better, "blocks.0.q" is "blocks", 1, "q".
func (s structure) keysOf(path string) keyPath {
	if keys, ok := s.Keys[path]; ok {
		return keys
	}
	return list.Map(strings.Split(path, "."), func(name string) lua.LValue {
		index, err := strconv.Atoi(name)
		isIndex := err == nil && index >= 0 && index < maxIndex && strconv.Itoa(index) == name
		if isIndex {
			return lua.LNumber(index + 1)
		}
		return lua.LString(name)
	})
}

func (keys keyPath) String() string { return strings.Join(list.Map(keys, pathName), ".") }

// MarshalJSON refuses the keys that JSON would change.
func (keys keyPath) MarshalJSON() ([]byte, error) {
	for _, key := range keys {
		number, _ := key.(lua.LNumber)
		if math.IsInf(float64(number), 0) || !utf8.ValidString(key.String()) {
			return nil, fmt.Errorf("the key %q cannot be stored; use UTF-8 text or a finite number", key.String())
		}
	}
	return json.Marshal([]lua.LValue(keys))
}

func (keys *keyPath) UnmarshalJSON(text []byte) error {
	var values []any
	if err := json.Unmarshal(text, &values); err != nil {
		return err
	}
	for _, value := range values {
		switch value := value.(type) {
		case string:
			*keys = append(*keys, lua.LString(value))
		case float64:
			*keys = append(*keys, lua.LNumber(value))
		}
	}
	if len(values) == 0 || len(*keys) < len(values) {
		return fmt.Errorf("%.80s is not a list of keys", text)
	}
	return nil
}

// structureOf reads the tag of a table, and reports whether that marks it as flat.
func (c call) structureOf(meta lua.LValue) (s structure, isFlat bool) {
	text, isFlat := flatTag.text(meta)
	if text == "" {
		return s, isFlat
	}
	c.check(c.client.Reserve(int64(len(text)) * bytesPerJSONByte))
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&s); err != nil {
		c.fail("the stored structure of the tree is damaged, or from a later version: %w", err)
	}
	return s, true
}

// structureText returns "" for a tree whose paths say all.
func (c call) structureText(s structure) string {
	text, err := json.Marshal(s)
	if refusal, ok := err.(*json.MarshalerError); ok {
		err = refusal.Err
	}
	c.check(err)
	if string(text) == "{}" {
		return ""
	}
	return string(text)
}

// byPath returns the leaves of a tree as a flat table, tagged with what unflatten needs to give the same tree back.
// A table that is flat already stands for the tree that it came from.
func (c call) byPath(v lua.LValue) *lua.LTable {
	t := c.flatten(v)
	flat := c.CreateTable(0, len(t.leaves))
	for i, path := range t.paths() {
		if flat.RawGetString(path) != lua.LNil {
			c.fail("two leaves have the path %q", path)
		}
		flat.RawSetString(path, t.leaves[i])
	}
	recorder := structureRecorder{call: c}
	if t.root != nil {
		recorder.recordRoot(t.root)
	}
	flat.Metatable = flatTag.new(c.LState, c.structureText(recorder.structure))
	return flat
}

// structureRecorder walks a tree, and writes down what its paths do not say.
type structureRecorder struct {
	call
	structure
	// bytes is about how long the text of the structure will be.
	bytes int64
}

func (r *structureRecorder) recordRoot(root *branch) {
	var isFlat bool
	r.structure, isFlat = r.structureOf(root.meta)
	if !isFlat {
		r.recordEntries(root, nil)
		return
	}
	// A script may have added tables, and keys that are no paths.
	for i, key := range root.keys {
		path, isPath := key.(lua.LString)
		switch child := root.children[i]; {
		case !isPath:
			r.record(child, keyPath{key})
		case child != nil:
			r.record(child, slices.Clone(r.keysOf(string(path))))
		}
	}
}

func (r *structureRecorder) recordEntries(table *branch, at keyPath) {
	for i, key := range table.keys {
		// Numbers sort first, so those of a list are 1, 2, 3 and so on.
		if number, ok := key.(lua.LNumber); ok && number != lua.LNumber(i+1) {
			r.Sparse = true
		}
		r.record(table.children[i], append(at, key))
	}
}

func (r *structureRecorder) record(entry *branch, at keyPath) {
	if entry == nil {
		r.recordLeaf(at)
		return
	}
	if len(entry.keys) == 0 {
		r.Empty = append(r.Empty, r.keep(at))
	}
	if inner, isFlat := r.structureOf(entry.meta); isFlat {
		text, _ := flatTag.text(entry.meta)
		r.bytes += int64(len(text))
		r.Flat = append(r.Flat, innerFlat{At: r.keep(at), Structure: inner})
	}
	r.recordEntries(entry, at)
}

func (r *structureRecorder) recordLeaf(at keyPath) {
	path := at.String()
	looksLikeLoneLeaf := path == ""
	if !looksLikeLoneLeaf && slices.Equal(r.keysOf(path), at) {
		return
	}
	if r.Keys == nil {
		r.Keys = map[string]keyPath{}
	}
	r.Keys[path] = r.keep(at)
}

// keep copies keys that the walk will overwrite, and counts their text against the memory limit.
func (r *structureRecorder) keep(keys keyPath) keyPath {
	r.bytes += int64(len(keys.String()))
	r.check(r.client.Reserve(r.bytes * bytesPerJSONByte))
	return slices.Clone(keys)
}
