package bindings

import (
	"cmp"
	"errors"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/devices"
	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/jsonfields"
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
	if devices.IsClusterFile(in.text()) {
		return in.c.backendInFile(in.text())
	}
	b, err := in.c.client.Catalog().Open(in.text())
	in.c.check(err)
	return b
}

func (c call) backendInFile(path string) *client.Backend {
	c.recorder.GiveUp("it reads a cluster from a file")
	file := c.open(path)
	defer file.Close() //nolint:errcheck // It is only read.
	spec, err := c.client.Catalog().ReadCluster(path, file)
	c.check(err)
	b, err := c.client.Catalog().OpenCluster(spec)
	c.check(err)
	return b
}

// backendArgument is the helper that says what --backend takes to open a backend in another process, if anything does.
func backendArgument(c call) int {
	argument := c.arg(1, "backend").backend().Argument
	if argument == "" {
		return c.push(nil)
	}
	return c.push(argument)
}

// overlay sets the fields of a struct that a table of options names by their JSON keys. Others stay as they are.
// The table may also have some further keys, which the result reads.
func (in input) overlay(target any, further ...string) (option func(key string) input) {
	keys, given := jsonfields.Keys(target), map[string]any{}
	option = in.options(slices.Concat(keys, further)...)
	for _, key := range keys {
		if n, ok := option(key).value.(lua.LNumber); ok && !isFinite(float64(n)) {
			option(key).wrong("a finite number")
		}
		given[key] = in.c.plainData(option(key).value)
	}
	err := jsonfields.Set(target, given)
	if mismatch, ok := errors.AsType[*jsonfields.MismatchError](err); ok {
		option(mismatch.Key).wrong(mismatch.Want)
	}
	in.c.check(err)
	return option
}
