package devices

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tlua/tlua/internal/spell"
)

// presets are the names that do not follow the pattern CHIP_COUNT or CHIP_TOPOLOGY.
var presets = map[string]Cluster{
	"gpu":                 {Chip: "h100", Devices: 1},
	"2gpus":               {Chip: "h100", Devices: 2},
	"tpu":                 {Chip: "tpu_v3", Devices: 1},
	"tpu_v4_2x2":          {Chip: "tpu_v4", Topology: "2x2", cores: 2},
	"tpu_v4_2x2_megacore": {Chip: "tpu_v4", Topology: "2x2"},
}

// Names returns the backends that have a name of their own, sorted. Any CHIP_COUNT or CHIP_TOPOLOGY
// is one too.
func (c *Catalog) Names() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(presets)), maps.Keys(c.backends))
	return slices.Sorted(slices.Values(append(names, "tpu_v3_2x2")))
}

// name says all of a cluster, as in "tpu_v5p_4x4x8 in 2 slices", so that [Catalog.Describe] can read it back.
func (spec Cluster) name(topology []int) string {
	name := spec.Chip + "_" + spec.Topology
	if len(topology) == 1 { // A count is that of all the slices.
		name = spec.Chip + "_" + strconv.Itoa(topology[0]*cmp.Or(spec.Slices, 1))
	}
	if preset, isTaken := presets[name]; isTaken && preset.cores != spec.cores {
		name += "_megacore"
	}
	if spec.Slices > 1 {
		name += fmt.Sprintf(" in %d slices", spec.Slices)
	}
	if spec.NodeSize != 0 {
		name += fmt.Sprintf(" in nodes of %d", spec.NodeSize)
	}
	if spec.Network != "" {
		name += " on " + spec.Network
	}
	if spec.NetworkBandwidth != 0 {
		name += fmt.Sprintf(" with a network of %g GB/s", spec.NetworkBandwidth/1e9)
	}
	if spec.Price != 0 {
		name += fmt.Sprintf(" at %g a device-hour", spec.Price)
	}
	return name
}

const decimal = `(\d+(?:\.\d+)?(?:e[-+]\d+)?)`

var (
	sizedName = regexp.MustCompile(`^(.+)_(?:(\d+)|(\d+(?:x\d+)+))$`)
	wholeName = regexp.MustCompile(`^(\S+)(?: in (\d+) slices)?(?: in nodes of (\d+))?(?: on (\S+))?` +
		`(?: with a network of ` + decimal + ` GB/s)?(?: at ` + decimal + ` a device-hour)?$`)
)

// Describe returns the cluster that a name stands for.
func (c *Catalog) Describe(name string) (Cluster, error) {
	if _, ok := c.backends[name]; ok {
		return Cluster{}, fmt.Errorf("backend %s is not a simulated cluster; name one such as h100_8", name)
	}
	parts := wholeName.FindStringSubmatch(name)
	if parts == nil {
		return Cluster{}, c.unknownBackend(name)
	}
	spec, ok := c.describeChips(parts[1])
	if !ok {
		return Cluster{}, c.unknownBackend(name)
	}
	// A part that is absent gives 0. A count that is too large gives the largest, which opening the cluster refuses.
	spec.Slices, _ = strconv.Atoi(parts[2])
	spec.NodeSize, _ = strconv.Atoi(parts[3])
	spec.Network = parts[4]
	gigabytes, _ := strconv.ParseFloat(parts[5], 64)
	spec.NetworkBandwidth = gigabytes * 1e9
	spec.Price, _ = strconv.ParseFloat(parts[6], 64)
	return spec, nil
}

// describeChips reads the first word of a name, such as "h100_64".
func (c *Catalog) describeChips(word string) (spec Cluster, ok bool) {
	if preset, isPreset := presets[word]; isPreset {
		return preset, true
	}
	parts := sizedName.FindStringSubmatch(word)
	if parts == nil {
		return spec, false
	}
	spec.Chip, spec.Topology = parts[1], parts[3]
	spec.Devices, _ = strconv.Atoi(parts[2])
	_, ok = c.Chips()[spec.Chip]
	return spec, ok
}

// IsClusterFile reports whether the name of a backend is the path of a file that describes it.
func IsClusterFile(name string) bool { return strings.HasSuffix(strings.ToLower(name), ".json") }

// sizeInName finds the size in a name, even in one such as "H100x256".
var sizeInName = regexp.MustCompile(`_(\d+(?:x\d+)*)$|[-x:* ](\d+)$`)

// unknownBackend suggests the nearest name. It tries each chip at the size that the name seems to ask for, or else 8.
func (c *Catalog) unknownBackend(name string) error {
	size := "8"
	parts := sizeInName.FindStringSubmatch(name)
	if parts != nil {
		size = cmp.Or(parts[1], parts[2])
	}
	names := c.Names()
	for chip := range c.Chips() {
		names = append(names, chip+"_"+size)
	}
	if _, ok := spell.Near(name, names); ok {
		return spell.Unknown("backend", name, names)
	}
	const hint = "a name is like h100_8, tpu_v5p_4x4x8 or cluster.json, and `tlua backends` lists them"
	return fmt.Errorf("%w; %s", spell.Unknown("backend", name, nil), hint)
}
