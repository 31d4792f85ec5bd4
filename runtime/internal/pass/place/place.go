// Package place chooses the device of each plain value, by unifying device domains as TVM's planner
// does. Data crosses between devices only where the program allows it: at a [graph.DeviceCopy], or on
// its way onto or off a mesh. Anywhere else two devices are a conflict.
package place

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
)

// Plan sets the device of every value of g and of the graphs inside it. A parameter that has one
// keeps it. Whatever nothing constrains goes on the backend's first device. Each copy is left
// naming both of its sides, which may turn out to be the same. It fails as [graph.Builder.Fail] does.
func Plan(ctx context.Context, g *graph.Graph, backend *hardware.Backend) {
	p := planner{Domains: NewDomains(), ctx: ctx, backend: backend, anywhere: map[*graph.Value]bool{}}
	p.constrain(g)
	for _, v := range g.Results {
		p.pinResult(v)
	}
	for i, param := range graph.Visible(g, g.Params) {
		failAt(graph.Origin{}, p.pinParameter(param, i))
	}
	p.assign(g)
}

type planner struct {
	*Domains
	ctx     context.Context
	backend *hardware.Backend
	// anywhere holds the values that any device can make for itself, and which so tie none together:
	// constants, and the random stream.
	anywhere map[*graph.Value]bool
}

func failAt(origin graph.Origin, err error) {
	if err != nil {
		panic(&graph.Error{Origin: origin, Err: err})
	}
}

// pinResult leaves a result where it was asked to be computed, unless it is needed elsewhere.
func (p planner) pinResult(v *graph.Value) {
	deviceCopy, ok := v.Producer().(graph.DeviceCopy)
	if !ok || v.Node.Origin.Backward {
		return
	}
	if _, to := deviceCopy.Devices(); to == "" {
		p.Unify(p.ForValue(v), p.source(v.Node))
	}
}

// source is the domain that a copy reads from.
func (p planner) source(deviceCopy *graph.Node) *Domain { return p.callees[deviceCopy].parts[0] }

// pinParameter keeps a parameter on the device that it has, if any.
func (p planner) pinParameter(param *graph.Value, number int) error {
	if param.Device == "" || param.Attr != nil {
		return nil
	}
	device, err := ParseDevice(param.Device)
	if err != nil {
		return err
	}
	if p.Unify(p.ForValue(param), &Domain{device: device, cause: fmt.Sprint("argument ", number)}) != nil {
		return nil
	}
	planned := p.clash[0]
	mismatch := Mismatch(number, param.Device, planned.device.String())
	return fmt.Errorf("%w because of %s; move a tensor with x:to(device)", mismatch, planned.cause)
}

// Mismatch is the error for an argument on the wrong device.
func Mismatch(number int, actual, planned string) error {
	return fmt.Errorf("argument %d is on device %s but computation will be executed on device %s",
		number, actual, planned)
}

// assign writes the device of each domain into the graph.
func (p planner) assign(g *graph.Graph) {
	for _, v := range g.Params {
		_, v.Device = p.resolve(p.ForValue(v), graph.Origin{})
	}
	for _, n := range graph.Each(p.ctx, g.Nodes) {
		var to string
		for _, v := range n.Results {
			to, v.Device = p.resolve(p.ForValue(v), n.Origin)
		}
		if deviceCopy, ok := n.Op.(graph.DeviceCopy); ok {
			from, _ := p.resolve(p.source(n), n.Origin)
			n.Op = deviceCopy.Between(from, to)
		}
		for _, region := range n.Regions() {
			p.assign(region)
		}
	}
}

// resolve fills the open fields of a domain's device. It returns its full name, and that name without the memory
// scope, which no backend tells apart: on GPUs, "/texture" gives "gpu:0/texture" and "gpu:0".
func (p planner) resolve(d *Domain, blamed graph.Origin) (full, name string) {
	device := d.Device()
	device.kind = cmp.Or(device.kind, p.backend.Kind)
	device.id = cmp.Or(device.id, "0")
	name = device.kind + ":" + device.id
	if _, ok := p.backend.ID(name); !ok && name != hardware.HostName {
		failAt(blamed, fmt.Errorf("there is no device %s: %s", name, p.backend.Inventory()))
	}
	if device.scope == "" {
		return name, name
	}
	return device.String(), name
}
