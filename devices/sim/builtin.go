package sim

import (
	_ "embed"
	"encoding/json"
	"maps"
	"sync"
)

//go:embed chips.json
var chipsJSON []byte

// chipFile keeps its rows as text, since each is laid over the defaults of its kind.
var chipFile = embedded[struct{ Defaults, Chips map[string]json.RawMessage }](chipsJSON)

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
	for name, row := range chipFile().Chips {
		var stated struct{ Kind string }
		decode(row, &stated)
		chip := Defaults(stated.Kind)
		decode(row, &chip)
		chips[name] = chip
	}
	return chips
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
