package place

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
)

// Device is a virtual device: a kind, an id and a memory scope, any of which may still be open.
// The zero Device is open in all three.
type Device struct{ kind, id, scope string }

var devicePattern = regexp.MustCompile(`^([a-z][a-z0-9_]*)?(?::(\d{1,9}))?(?:/([\w.]+))?$`)

// ParseDevice reads a device written kind[:id][/scope], such as "gpu:0" or "gpu/texture".
func ParseDevice(text string) (Device, error) {
	parts := devicePattern.FindStringSubmatch(text)
	if parts == nil {
		return Device{}, fmt.Errorf(`a device is written like "gpu", "gpu:0" or "gpu:0/scope", got %q`, text)
	}
	d := Device{kind: parts[1], id: parts[2], scope: parts[3]}
	if id, err := strconv.Atoi(d.id); err == nil { // So that "gpu:01" is "gpu:1".
		d.id = strconv.Itoa(id)
	}
	return d, nil
}

func (d Device) String() string {
	text := d.kind
	if d.id != "" {
		text += ":" + d.id
	}
	if d.scope != "" {
		text += "/" + d.scope
	}
	return text
}

// join merges two devices field by field, unless both set a field differently: "gpu" and ":1" make "gpu:1", and "gpu:0"
// and "gpu:1" make nothing.
func join(a, b Device) (Device, bool) {
	joined := Device{cmp.Or(a.kind, b.kind), cmp.Or(a.id, b.id), cmp.Or(a.scope, b.scope)}
	otherWayRound := Device{cmp.Or(b.kind, a.kind), cmp.Or(b.id, a.id), cmp.Or(b.scope, a.scope)}
	return joined, joined == otherWayRound
}
