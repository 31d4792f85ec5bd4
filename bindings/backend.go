package bindings

import (
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/devices"
	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/client"
)

func (m *Module) openBackends() {
	m.define(functions{
		"backend": func(c call) int { return c.push(or(c.arg(1, "backend"), input.backend, c.client.Backend())) },
		"use_backend": func(c call) int {
			c.client.UseBackend(c.arg(1, "backend").backend())
			return 0
		},
		"cluster": func(c call) int {
			var spec devices.Cluster
			c.arg(1, "the argument").overlay(&spec)
			return c.result(c.client.Catalog().OpenCluster(spec))
		},
		"define_chip": defineChip,
	})
	defineClass(m, "backend", methods[*client.Backend]{
		"name":  func(c call, b *client.Backend) int { return c.push(b.Name) },
		"kind":  func(c call, b *client.Backend) int { return c.push(b.Kind) },
		"count": func(c call, b *client.Backend) int { return c.push(b.Count) },
		"devices": func(c call, b *client.Backend) int {
			return c.push(list.Map(list.Range(0, max(b.Count, 1)), b.DeviceName))
		},
		"spec":       func(c call, b *client.Backend) int { return c.push(specOf(b)) },
		"__tostring": func(c call, b *client.Backend) int { return c.push(b.Inventory()) },
		"__eq": func(c call, b *client.Backend) int {
			return c.push(b == as[*client.Backend](c.arg(2, "other")))
		},
	})
}

// specOf is the table that Backend:spec returns.
func specOf(b *client.Backend) map[string]any {
	spec, flops := b.Model.Spec(), map[string]any{}
	for _, format := range sim.Formats() {
		flops[format.String()] = spec.Peaks.Rate(format)
	}
	table := map[string]any{
		"memory": spec.Memory, "runtime_memory": spec.RuntimeMemory, "memory_bandwidth": spec.MemoryBandwidth,
		"flops": flops, "node_size": cmp.Or(spec.NodeSize, b.Count),
		"measured": map[string]any{
			"kernels": b.Measured.Kernels, "collectives": b.Measured.Collectives,
			"training": b.Measured.Training, "serving": b.Measured.Serving,
		},
	}
	if b.Chip != "" {
		table["chip"] = b.Chip
	}
	if b.Price > 0 {
		table["price"] = b.Price
	}
	return table
}

func (in input) backend() *client.Backend {
	if b, ok := is[*client.Backend](in.value); ok {
		return b
	}
	if in.value.Type() != lua.LTString {
		in.wrong(`a name such as "h100_8", or the result of tl.cluster`)
	}
	b, err := in.c.client.Catalog().Open(in.text())
	in.c.check(err)
	return b
}

func defineChip(c call) int {
	name, figures := c.arg(1, "name").text(), c.arg(2, "figures")
	var chip struct {
		sim.Chip
		Like string `json:"like"`
	}
	figures.overlay(&chip) // This first reading only finds which chip the figures change.
	if chip.Like == "" {
		chip.Chip = sim.Defaults(chip.Kind)
	} else {
		base, err := c.client.Catalog().Chip(chip.Like)
		c.check(err)
		chip.Chip = base.Chip
		chip.Source = "like " + chip.Like
	}
	if figures.value.(*lua.LTable).RawGetString("memory") != lua.LNil {
		chip.RuntimeMemory = 0
	}
	figures.overlay(&chip)
	return c.done(c.client.Catalog().DefineChip(name, devices.Chip{Chip: chip.Chip}))
}

// kindNames says what Lua must give for a field of each kind.
var kindNames = map[reflect.Kind]string{
	reflect.Int:     "a whole number",
	reflect.Float64: "a number",
	reflect.String:  "a string",
	reflect.Bool:    "true or false",
	reflect.Array:   "a list of numbers",
}

// overlay sets the fields of a struct that a table of options names by their JSON keys. Others stay as they are.
func (in input) overlay(target any) {
	var keys []string
	for _, field := range reflect.VisibleFields(reflect.TypeOf(target).Elem()) {
		if key := field.Tag.Get("json"); key != "" {
			keys = append(keys, key)
		}
	}
	option, given := in.options(keys...), map[string]any{}
	for _, key := range keys {
		if n, ok := option(key).value.(lua.LNumber); ok && !isFinite(float64(n)) {
			option(key).wrong("a finite number")
		}
		given[key] = in.c.plainData(option(key).value)
	}
	text, err := json.Marshal(given)
	in.c.check(err)
	err = json.Unmarshal(text, target)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		key := mismatch.Field[strings.LastIndex(mismatch.Field, ".")+1:]
		option(key).wrong(kindNames[mismatch.Type.Kind()])
	}
	in.c.check(err)
}
