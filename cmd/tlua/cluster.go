package main

import (
	"cmp"
	"os"

	"github.com/spf13/pflag"

	"github.com/tlua/tlua/devices"
	"github.com/tlua/tlua/runtime/client"
)

// clusterFlags are the flags that describe a cluster, or change the one that --backend names.
type clusterFlags struct {
	changes devices.Cluster
	// own holds only these flags.
	own *pflag.FlagSet
}

func (f *clusterFlags) define(flags *pflag.FlagSet) {
	c := &f.changes
	f.own = pflag.NewFlagSet("cluster", pflag.ContinueOnError)
	f.own.SortFlags = false
	f.own.StringVar(&c.Chip, "chip", "", "the cluster's `CHIP`, such as h100; tlua backends lists them")
	f.own.IntVar(&c.Devices, "devices", 0, "the cluster's `N` chips, in all slices")
	f.own.StringVar(&c.Topology, "topology", "", "the `SHAPE` of one slice of TPUs, such as 4x4x8")
	f.own.IntVar(&c.Slices, "slices", 0, "`N` tori of TPUs, joined by the network")
	f.own.IntVar(&c.NodeSize, "node-size", 0, "`N` GPUs in a node or a rack")
	f.own.StringVar(&c.Network, "network", "", "the `KIND` of network: infiniband, ethernet or dcn")
	f.own.Float64Var(&c.NetworkBandwidth, "network-bandwidth", 0, "the network's `BYTES` a second for each chip")
	f.own.Float64Var(&c.Price, "price", 0, "the `PRICE` of one device for an hour")
	flags.AddFlagSet(f.own)
}

func (f *clusterFlags) has(name string) bool { return f.own.Lookup(name) != nil }

// open returns the backend with a name or in a file, as the flags change it. With --chip, the name may be empty.
func (f *clusterFlags) open(catalog *devices.Catalog, name string) (*client.Backend, error) {
	var err error
	isChanged := false
	f.own.VisitAll(func(flag *pflag.Flag) {
		isChanged = isChanged || flag.Changed
		isUnset := flag.Value.String() == flag.DefValue
		if flag.Changed && isUnset { // It would be taken for no change.
			err = usageErrorf("--%s cannot be %q", flag.Name, flag.DefValue)
		}
	})
	if err != nil {
		return nil, err
	}
	backend, err := f.openChanged(catalog, name, isChanged)
	if err != nil {
		return nil, usageError{err}
	}
	return backend, nil
}

func (f *clusterFlags) openChanged(catalog *devices.Catalog, name string, isChanged bool) (*client.Backend, error) {
	var spec devices.Cluster
	var err error
	switch isDefault := name == "" || name == "cpu"; {
	case devices.IsClusterFile(name):
		spec, err = readCluster(catalog, name)
	case !isChanged:
		return catalog.Open(cmp.Or(name, "cpu"))
	case !isDefault:
		spec, err = catalog.Describe(name)
	}
	if err != nil {
		return nil, err
	}
	return catalog.OpenCluster(spec.With(f.changes))
}

func readCluster(catalog *devices.Catalog, path string) (devices.Cluster, error) {
	file, err := os.Open(path)
	if err != nil {
		return devices.Cluster{}, err
	}
	defer file.Close() //nolint:errcheck // It is only read.
	return catalog.ReadCluster(path, file)
}

// use has a client put new tensors on the backend that [clusterFlags.open] gives.
func (f *clusterFlags) use(c *client.Client, name string) error {
	backend, err := f.open(c.Catalog(), name)
	c.UseBackend(backend)
	return err
}
