package bindings

import (
	"math"
	"math/big"
	"slices"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/jinja"
	"github.com/tlua/tlua/internal/luavm/tables"
	"github.com/tlua/tlua/internal/tokenizer"
)

func chat(c call, t *tokenizer.Tokenizer) int {
	c.recorder.GiveUp("it renders a chat template, which may read the date")
	option := c.arg(3, "options").options("tools", "variables", "add_generation_prompt", "template", "special")
	messages := c.arg(2, "messages").entries()
	if len(messages) == 0 {
		c.arg(2, "messages").wrong(`a list such as { { role = "user", content = "Hi" } }`)
	}
	// What a template takes is what JSON can hold. This refuses all else, and tables that are too large.
	for _, in := range []input{c.arg(2, "messages"), option("tools"), option("variables")} {
		c.plainData(in.value)
	}
	conversation := tokenizer.Chat{
		Tools:               items(option("tools"), func(tool input) any { return templateValues{c, nil}.dict(tool) }),
		Variables:           option("variables").templateVariables(),
		AddGenerationPrompt: or(option("add_generation_prompt"), input.flag, true),
		Template:            or(option("template"), input.text, ""),
		Now:                 time.Now(),
	}
	for i, message := range messages {
		values := templateValues{call: c}
		if role := message.role(); role != "system" && role != "assistant" && !option("special").flag() {
			values.checkText = func(text string) { c.refuseSpecialToken(t, i+1, text) }
		}
		conversation.Messages = append(conversation.Messages, values.dict(message))
	}
	return c.result(t.Render(c.context(), c.workingMemory(), conversation))
}

func (in input) role() string {
	message, ok := in.value.(*lua.LTable)
	if !ok {
		in.wrong("a table with a role and a content")
	}
	return in.part("the role of a message", message.RawGetString("role")).text()
}

func (c call) refuseSpecialToken(t *tokenizer.Tokenizer, message int, text string) {
	token, err := t.SpecialTokenIn(c.context(), c.workingMemory(), text)
	c.check(err)
	if token != "" {
		const advice = "remove it, or pass special = true if you trust the text"
		c.fail("message %d has the special token %q, with which it could forge a turn; %s", message, token, advice)
	}
}

func (in input) templateVariables() map[string]any {
	if !in.given() {
		return nil
	}
	dict, variables := templateValues{in.c, nil}.dict(in), map[string]any{}
	for _, name := range stringKeys(in.value.(*lua.LTable)) {
		if slices.Contains([]string{"messages", "tools", "add_generation_prompt"}, name) {
			in.c.fail("%s is not one of the variables, but an argument or an option of its own", name)
		}
		variables[name] = dict.Get(name)
	}
	return variables
}

// templateValues converts values that JSON can hold to those of a chat template. Keys keep their order.
type templateValues struct {
	call
	// checkText, unless nil, sees each string.
	checkText func(string)
}

// objectKeys name the parts of messages and of JSON schemas that are objects, so that an empty table there is {}.
var objectKeys = []string{"arguments", "parameters", "properties", "items"}

func (v templateValues) convert(key string, value lua.LValue) any {
	switch value := value.(type) {
	case lua.LString:
		if v.checkText != nil {
			v.checkText(string(value))
		}
		return string(value)
	case lua.LNumber:
		if n := float64(value); n == math.Trunc(n) && math.Abs(n) <= maxExact {
			return int(n)
		}
		return float64(value)
	case lua.LBool:
		return bool(value)
	case *lua.LTable:
		_, wasObject := objectTag.text(value.Metatable)
		isObject := len(stringKeys(value)) > 0 || wasObject || slices.Contains(objectKeys, key)
		if isObject && tables.LastIndex(value) == 0 {
			return v.dict(input{v.call, key, value})
		}
		return items(input{v.call, key, value}, func(item input) any { return v.convert("", item.value) })
	}
	if n, ok := is[*big.Int](value); ok && n.IsInt64() {
		return int(n.Int64())
	}
	if _, isNull := is[jsonNull](value); !isNull && value != lua.LNil {
		v.fail("a chat template cannot take %s", v.describe(value))
	}
	return nil
}

func (v templateValues) dict(in input) *jinja.Dict {
	table, ok := in.value.(*lua.LTable)
	if !ok || tables.LastIndex(table) > 0 {
		in.wrong("a table with names as its keys")
	}
	dict := &jinja.Dict{}
	for _, key := range slices.Concat(stringKeys(table), v.nullKeys(table)) {
		v.convert("", lua.LString(key)) // A template may print a key, so it is checked too.
		dict.Set(key, v.convert(key, table.RawGetString(key)))
	}
	return dict
}
