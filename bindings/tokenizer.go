package bindings

import (
	"errors"
	"math"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/hubcache"
	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/internal/tokenizer"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/tensor"
)

func (m *Module) openTokenizers() {
	m.define(functions{"tokenizer.load": loadTokenizer})
	defineClass(m, "tokenizer", methods[*tokenizer.Tokenizer]{
		"encode":       encode,
		"encode_batch": encodeBatch,
		"decode":       decode,
		"chat":         chat,
		"stream": func(c call, t *tokenizer.Tokenizer) int {
			return c.push(t.NewStream(c.arg(2, "options").option("special").flag()))
		},
		"id": func(c call, t *tokenizer.Tokenizer) int {
			return c.push(orNil(t.ID(c.arg(2, "token").text())))
		},
		"token": func(c call, t *tokenizer.Tokenizer) int {
			return c.push(orNil(t.Token(c.arg(2, "id").tokenID())))
		},
		"save":    saveTokenizer,
		"__index": func(c call, t *tokenizer.Tokenizer) int { return c.push(c.tokenizerField(t)) },
	})
	const changesStream = "it uses a tokenizer's stream"
	defineClass(m, "text-stream", methods[*tokenizer.Stream]{
		"add": func(c call, s *tokenizer.Stream) int {
			c.recorder.GiveUp(changesStream)
			return c.result(s.Add(c.context(), c.workingMemory(), c.arg(2, "id").tokenID()))
		},
		"finish": func(c call, s *tokenizer.Stream) int {
			c.recorder.GiveUp(changesStream)
			return c.push(s.Finish())
		},
	})
}

func orNil[T any](value T, ok bool) any {
	if !ok {
		return nil
	}
	return value
}

func loadTokenizer(c call) int {
	source := c.findModel(c.arg(1, "source").text())
	t, err := tokenizer.Load(c.context(), c.workingMemory(), c.files(), source.path)
	if errors.Is(err, tokenizer.ErrMissing) && source.cached != nil {
		err = source.cached.Incomplete(errors.New("it lacks its tokenizer"))
	}
	return c.result(t, err)
}

func saveTokenizer(c call, t *tokenizer.Tokenizer) int {
	c.recorder.GiveUp("it saves a tokenizer")
	folder := c.writable(c.arg(2, "folder"))
	if folder == "" || hubcache.InSnapshot(folder) {
		c.arg(2, "folder").wrong("a folder outside Hugging Face's cache")
	}
	return c.done(t.Save(folder))
}

// tokenizerField returns the method or the field that argument 2 names.
func (c call) tokenizerField(t *tokenizer.Tokenizer) any {
	methods := c.GetMetaField(c.Get(1), "__methods").(*lua.LTable)
	name := luavm.ToString(c.LState, c.Get(2))
	roles := []string{"bos", "eos", "pad", "unk", "cls", "sep", "mask"}
	switch method := methods.RawGetString(name); {
	case method != lua.LNil:
		return method
	case slices.Contains(roles, name):
		return orNil(t.RoleID(name + "_token"))
	case name == "max_length":
		return orNil(t.MaxLength, t.MaxLength > 0)
	case name == "size":
		return t.Size()
	case name == "has_chat":
		return t.HasChat()
	}
	known := slices.Concat(stringKeys(methods), roles, []string{"max_length", "size", "has_chat"})
	return c.done(spell.Unknown("name in a tokenizer", name, known))
}

// encodeOptions reads the options that encode and encode_batch share.
func encodeOptions(option func(string) input) tokenizer.EncodeOptions {
	maxLength := or(option("max_length"), input.int, 0)
	if option("max_length").given() && maxLength < 1 {
		option("max_length").wrong("at least 1")
	}
	return tokenizer.EncodeOptions{
		MaxLength:    maxLength,
		Bare:         !or(option("special"), input.flag, true),
		SplitSpecial: option("split_special").flag(),
		Lowercase:    option("lowercase").flag(),
	}
}

func encode(c call, t *tokenizer.Tokenizer) int {
	text := c.arg(2, "text").text()
	option := c.arg(3, "options").options("pair", "max_length", "special", "split_special", "lowercase")
	options := encodeOptions(option)
	if option("pair").given() {
		options.Pair = new(option("pair").text())
	}
	encoding, err := t.Encode(c.context(), c.workingMemory(), text, options)
	return c.result(encoding.IDs, err)
}

func encodeBatch(c call, t *tokenizer.Tokenizer) int {
	texts := items(c.arg(2, "texts"), input.text)
	if texts == nil {
		c.arg(2, "texts").wrong("a list of strings")
	}
	option := c.arg(3, "options").options("pairs", "pad_side", "max_length", "special", "split_special", "lowercase")
	options, pairs := encodeOptions(option), items(option("pairs"), input.text)
	if pairs != nil && len(pairs) != len(texts) {
		c.fail("there are %d texts, but %d pairs", len(texts), len(pairs))
	}
	padsLeft := or(option("pad_side"), input.isLeft, t.PadsLeft)

	const bytesPerToken = 9 // An id, a segment and a flag of the mask.
	rows, width := make([]tokenizer.Encoding, len(texts)), 0
	for i, text := range texts {
		if pairs != nil {
			options.Pair = &pairs[i]
		}
		var err error
		rows[i], err = t.Encode(c.context(), c.workingMemory(), text, options)
		if err != nil {
			c.fail("text %d: %w", i+1, err)
		}
		c.machine.Spend(c.LState, 1)
		width = max(width, len(rows[i].IDs))
		c.check(c.client.Reserve(int64(len(texts)) * int64(width) * bytesPerToken))
	}
	batch := t.Pad(rows, padsLeft)
	return c.push(map[string]any{
		"ids":   putMatrix(c, batch.IDs, len(rows), width),
		"types": putMatrix(c, batch.Types, len(rows), width),
		"mask":  putMatrix(c, batch.Mask, len(rows), width),
	})
}

func (in input) isLeft() bool {
	if in.value != lua.LString("left") && in.value != lua.LString("right") {
		in.wrong(`"left" or "right"`)
	}
	return in.value == lua.LString("left")
}

func putMatrix[T tensor.Element](c call, values []T, rows, columns int) *client.Array {
	x, err := tensor.FromSlice(values, rows, columns)
	c.check(err)
	array, err := c.client.Put(x)
	c.check(err)
	return array
}

func decode(c call, t *tokenizer.Tokenizer) int {
	in := c.arg(2, "ids")
	if array, ok := is[*client.Array](in.value); ok {
		in.value = c.nested(c.fetch(array))
	}
	if in.value.Type() != lua.LTTable {
		in.wrong("a list of ids, or a tensor with one axis")
	}
	special := c.arg(3, "options").option("special").flag()
	return c.result(t.Decode(c.context(), c.workingMemory(), items(in, input.tokenID), special))
}

func (in input) tokenID() int32 {
	id := in.int()
	if id < 0 || id > math.MaxInt32 {
		in.wrong("a token's id, which counts from 0")
	}
	return int32(id)
}
