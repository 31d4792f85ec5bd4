package sim

import (
	_ "embed"
	"encoding/json"
	"maps"
	"slices"
	"sync"
)

//go:embed chips.json
var chipsJSON []byte

// chipFile keeps its rows as text, since each is laid over the defaults of its kind, or over another chip.
var chipFile = embedded[struct {
	Defaults, Chips map[string]json.RawMessage
	Kernels         kernelLibrary
	Measured        struct{ Kernels, Collectives, Training, Serving []string }
}](chipsJSON)

//go:embed networks.json
var networksJSON []byte

var networkFile = embedded[struct {
	Networks map[string]Network
	Library  nccl
}](networksJSON)

// Networks returns the built-in networks by name.
func Networks() map[string]Network { return maps.Clone(networkFile().Networks) }

// embedded parses a data file on first use.
func embedded[T any](text []byte) func() T {
	return sync.OnceValue(func() (file T) {
		decode(text, &file)
		return file
	})
}

func decode(text []byte, target any) {
	if err := json.Unmarshal(text, target); err != nil {
		panic(err) // The files are part of the binary, and tested.
	}
}

// Chips returns the built-in chips by name.
func Chips() map[string]Chip {
	chips := map[string]Chip{}
	for name := range chipFile().Chips {
		chips[name] = builtInChip(name)
	}
	return chips
}

func builtInChip(name string) Chip {
	row := chipFile().Chips[name]
	var stated struct{ Kind, Like string }
	decode(row, &stated)
	chip := Defaults(stated.Kind)
	if stated.Like != "" {
		chip = builtInChip(stated.Like)
	}
	decode(row, &chip)
	return chip
}

// Measured says which predictions for a chip have been compared with published measurements of it.
type Measured struct {
	Kernels     bool `json:"kernels"`
	Collectives bool `json:"collectives"`
	Training    bool `json:"training"`
	Serving     bool `json:"serving"`
}

// MeasuredOf answers for a built-in chip.
func MeasuredOf(name string) Measured {
	chips := chipFile().Measured
	return Measured{
		Kernels:     slices.Contains(chips.Kernels, name),
		Collectives: slices.Contains(chips.Collectives, name),
		Training:    slices.Contains(chips.Training, name),
		Serving:     slices.Contains(chips.Serving, name),
	}
}

// Defaults returns the latencies, efficiencies and network that a chip of some kind has unless it
// states its own. An unknown kind has none.
func Defaults(kind string) (chip Chip) {
	if row, ok := chipFile().Defaults[kind]; ok {
		var named struct{ Network string }
		decode(row, &named)
		decode(row, &chip)
		chip.Network, chip.Source = Networks()[named.Network], ""
	}
	return chip
}
