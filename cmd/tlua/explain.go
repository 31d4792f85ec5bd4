package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/report"
)

// explanation is what "tlua explain" asks for.
type explanation struct {
	backend, entry, mesh string
	ownLayouts           bool
	cluster              clusterFlags
	output
}

func explainCommand() *cobra.Command {
	var e explanation
	command := &cobra.Command{
		Use:   "explain [flags] FILE.mlir",
		Short: "Predict the time, memory and traffic of a StableHLO program",
		Example: `  tlua explain step.mlir --backend h100_8
  tlua explain step.mlir --backend h100_64 --mesh dp=8,tp=8    the same program on a larger mesh
  python dump.py | tlua explain - --backend tpu_v5p_2x2x2 --json`,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageErrorf("explain takes one file, got %d", len(args))
			}
			return e.run(command.Context(), args[0])
		},
	}
	flags := command.Flags()
	flags.StringVar(&e.backend, "backend", "cpu", "simulate `BACKEND`, such as h100_8, tpu_v5p_4x4x8 or cluster.json")
	e.cluster.define(flags)
	flags.StringVar(&e.mesh, "mesh", "", "give axes of the module's mesh new `SIZES`, such as dp=8,tp=8")
	flags.StringVar(&e.entry, "entry", "", "explain `FUNCTION` (default main)")
	flags.BoolVar(&e.ownLayouts, "own-layouts", false, "predict the layouts that tlua would choose, and not XLA's")
	e.defineFlags(command)
	return command
}

func (e explanation) run(ctx context.Context, path string) error {
	if err := checkReportPath(e.report); err != nil {
		return err
	}
	r, err := e.simulate(ctx, path)
	if err != nil {
		return err
	}
	return e.print(r, r, report.New(r))
}

func (e explanation) simulate(ctx context.Context, path string) (*report.Prediction, error) {
	c, err := client.New(client.Options{})
	if err != nil {
		return nil, err
	}
	defer c.Close()
	if err := e.cluster.use(c, e.backend); err != nil {
		return nil, err
	}
	options := client.ReadOptions{Entry: e.entry}
	if e.mesh != "" {
		options.Resize, err = mesh.Parse(e.mesh)
		if err != nil {
			return nil, usageError{err}
		}
	}
	file, err := openInput(path)
	if err != nil {
		return nil, usageError{err}
	}
	defer file.Close() //nolint:errcheck // It is only read.
	comp, err := c.ReadStableHLOWith(ctx, inputName(path), file, options)
	if err != nil {
		return nil, err
	}
	program := func(args []*client.Array) ([]*client.Array, error) { return comp.Call(ctx, args...) }
	simulation := client.DefaultSimulation()
	simulation.OwnLayouts = e.ownLayouts
	r, err := c.SimulateWith(ctx, simulation, program, comp.Parameters()...)
	if err != nil {
		return nil, err
	}
	for _, row := range r.Collectives { // A remedy names its tensor as the module does.
		for i, remedy := range row.Remedies {
			row.Remedies[i].Name = "argument " + comp.Names.Parameters[remedy.Tensor]
		}
	}
	return r, nil
}
