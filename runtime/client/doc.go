// Package client builds, differentiates, runs and simulates tensor programs with no Lua.
// The tl module is written on it.
//
// Start with [New]. [Client.Put] and [Client.Fetch] turn a tensor into an [Array] and back, and [Client.Call] applies
// an op to arrays. The rest takes a [Func], and traces it: the function runs once on arrays with no values, and each
// call that it makes is recorded.
//
//   - Gradients: [Client.Grad] and [Client.Checkpoint].
//   - Control flow: [Client.Cond], [Client.While] and [Client.Scan].
//   - Many devices: the op "shard", [Client.ShardMap], [Client.Pipeline] and [Client.Plan].
//   - Programs: [Client.Trace] and [Builder] make a [Computation], which compiles to an [Executable] or exports to
//     StableHLO. [Client.Jit] is for a caller that keeps a cache of programs.
//   - Predictions: [Client.Simulate], and [Client.Measure] to check them.
//   - Custom ops: [Client.DefineOp]. Package runtime/verify tests their sharding rules.
//
// A [Client] with its arrays, builders and computations is for one goroutine at a time. An [Executable]
// may run on many. Values of those types must come from this package or from a runtime. Bad arguments
// are an error, but a panic in a function of the caller's own reaches the caller.
package client
