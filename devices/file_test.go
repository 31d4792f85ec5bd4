package devices

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "{\n\"chip\": \"h100\", \"devices\": 64,\n\"price\": 2.5}\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, text := range []string{
		clean, "\ufeff" + clean, utf16, strings.ReplaceAll(clean, "\n", "\r\n"),
		`{"price": 25e-1, "devices": 64.0, "chip": "h100", "network": null}`,
	} {
		got, err := NewCatalog(nil).ReadCluster("c.json", strings.NewReader(text))
		if err != nil || got != (Cluster{Chip: "h100", Devices: 64, Price: 2.5, file: "c.json"}) {
			t.Errorf("%q gives %+v, %v", text, got, err)
		}
	}
}

func TestABadFileNamesItsFault(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "not JSON at line 1",
		"{\n\"chip\": \"h100\",\n}":         "not JSON at line 3",
		`[]`:                                "one object",
		`{"devices": 8}`:                    "needs a chip",
		`{"chip": "h100", "nodesize": 4}`:   `did you mean "node_size"`,
		`{"chip": "h100", "devices": "8"}`:  "devices must be a whole number, got string",
		`{"chip": "H100", "devices": 8}`:    `did you mean "h100"`,
		`{"chip": "h100", "figures": {}}`:   "another name",
		`{"chip": "x", "figures": 1}`:       "figures must be an object",
		strings.Repeat(" ", maxFileBytes+1): "longer than the limit",

		`{"chip": "x", "figures": {"like": "h100", "flop": 1e15}}`: `did you mean "flops"`,
		`{"chip": "x", "figures": {"like": "h100", "flops": -1}}`:  "flops must be",
		`{"chip": "h100", "devices": 8, "price": -1}`:              "price must be",
		`{"chip": "tpu_v4", "devices": 8, "node_size": 4}`:         "has no node_size",
	} {
		catalog := NewCatalog(nil)
		spec, err := catalog.ReadCluster("c.json", strings.NewReader(text))
		if err == nil {
			_, err = catalog.OpenCluster(spec)
		}
		if err == nil || !strings.HasPrefix(err.Error(), "c.json: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want an error with %s", text, err, want)
		}
	}
}

func TestANameOpensTheSameClusterElsewhere(t *testing.T) {
	for _, spec := range []Cluster{
		{Chip: "h100", Devices: 64, NodeSize: 4, Network: "ethernet", NetworkBandwidth: 3.125e9, Price: 1e-7},
		{Chip: "tpu_v5e", Devices: 256, Slices: 2},
		{Chip: "tpu_v5e", Topology: "256", Slices: 2},
		{Chip: "tpu_v5p", Topology: "4x4x8", Slices: 2, Price: 4.2},
		{Chip: "tpu_v4", Topology: "2x2"},
		presets["tpu_v4_2x2"].With(Cluster{Price: 1}),
		presets["tpu_v4_2x2"].With(Cluster{Topology: "4x4"}),
	} {
		want, err := NewCatalog(nil).OpenCluster(spec)
		if err != nil {
			t.Fatal(err)
		}
		got := open(t, want.Argument)
		if got.Count != want.Count || got.Price != want.Price || !reflect.DeepEqual(got.Model, want.Model) {
			t.Errorf("%s opens %+v, want %+v", want.Name, got, want)
		}
	}
}
