package main

import (
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/tlua/tlua/devices"
	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/reference"
	"github.com/tlua/tlua/internal/units"
)

// version is the module's, as the Go toolchain stamped it.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// printingCommand is a subcommand that takes no arguments and prints a text.
func printingCommand(name, purpose string, text func() (string, error)) *cobra.Command {
	run := func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return usageErrorf("%s takes no arguments, got %q", name, args[0])
		}
		output, err := text()
		if err == nil {
			_, err = os.Stdout.WriteString(output)
		}
		return err
	}
	return &cobra.Command{Use: name, Short: purpose, RunE: run}
}

func annotationsCommand() *cobra.Command {
	return printingCommand("annotations", "Print the LuaLS annotations of tl, for an editor", func() (string, error) {
		return reference.Annotations(), nil
	})
}

func backendsCommand() *cobra.Command {
	return printingCommand("backends", "List the backends, chips and networks that can be simulated", listBackends)
}

func listBackends() (string, error) {
	var text strings.Builder
	catalog, table := devices.NewCatalog(nil), tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(cells ...string) { _, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) } // A Builder takes all.

	row("BACKEND", "DEVICES")
	for _, name := range catalog.Names() {
		backend, err := catalog.Open(name)
		if err != nil {
			return "", err
		}
		if backend.Count == 0 {
			row(name, "this machine, as any number of devices")
		} else {
			row(name, fmt.Sprintf("%d %s, simulated", backend.Count, backend.Kind))
		}
	}
	row("CHIP_COUNT", "any number of a chip below, such as h100_512")
	row("CHIP_TOPOLOGY", "a torus of them, such as tpu_v5p_4x4x8")
	row()
	row("CHIP", "16-BIT PEAK", "MEMORY", "MEMORY BANDWIDTH", "LINK", "NETWORK")
	rate := func(bytes float64) string { return units.Bytes(bytes) + "/s" }
	for _, name := range slices.Sorted(maps.Keys(catalog.Chips())) {
		c := catalog.Chips()[name]
		row(name, units.Flops(c.Flops)+"/s", units.Bytes(c.Memory),
			rate(c.MemoryBandwidth), rate(c.LinkBandwidth), rate(c.NetworkBandwidth))
	}
	row()
	row("NETWORK", "ADDED LATENCY", "EFFICIENCY")
	networks := sim.Networks()
	for _, name := range slices.Sorted(maps.Keys(networks)) {
		network := networks[name]
		row(name, units.Seconds(network.NetworkLatency), fmt.Sprintf("%.0f%%", 100*network.NetworkEfficiency))
	}
	err := table.Flush()
	return text.String(), err
}
