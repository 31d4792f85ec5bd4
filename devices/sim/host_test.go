package sim_test

import (
	"strings"
	"testing"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/devices/cpu"
	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/runtime/device"
)

// slowed is the photonic chip, with its kernels and its network so many times slower.
type slowed struct {
	photonic
	kernels, network float64
}

func (m slowed) Compute(k sim.Kernel) float64 { return m.kernels * m.photonic.Compute(k) }

func (m slowed) Communicate(t sim.Traffic) sim.TrafficCost {
	cost := m.photonic.Communicate(t)
	cost.Seconds *= m.network
	return cost
}

type panicking struct{ photonic }

func (panicking) Communicate(sim.Traffic) sim.TrafficCost { panic("no fibre") }

const prelude = `
	local model = { family = "llama", layers = 2, hidden = 1024, ffn = 4096, heads = 8, vocab = 4096 }
	local function training(backend)
	  return { model = model, backend = backend, seq = 1024, global_batch = 2, stack = {},
	    micro_batch = 1, recompute = "none", sequence_parallel = true, cp = 1, fsdp = 1 }
	end
	local function is_near(a, b) return math.abs(a / b - 1) < 1e-6 end
`

func runOnSlowedChips(t *testing.T, script string) error {
	backend := func(name string, model sim.Model, d device.Device) tlua.Option {
		return tlua.WithDevice(device.Backend{Name: name, Kind: "opu", Count: 2, Model: model, Device: d, Price: 3})
	}
	rt, err := tlua.New(
		backend("usual", slowed{kernels: 1, network: 1}, nil),
		backend("slow", slowed{kernels: 5, network: 5}, cpu.Device{}),
		backend("slow_kernels", slowed{kernels: 1e4, network: 1}, nil),
		backend("slow_network", slowed{kernels: 1, network: 1e4}, nil),
		backend("broken", panicking{}, nil),
	)
	if err != nil {
		t.Fatal(err)
	}
	defer rt.Close() //nolint:errcheck // It cannot fail.
	_, err = rt.Run(t.Context(), "host.lua", prelude+script)
	return err
}

func TestEveryPredictionHonoursAHostsModel(t *testing.T) {
	for name, script := range map[string]string{
		"values": `
			for _, name in ipairs { "usual", "slow" } do
			  tl.use_backend(name)
			  assert(tl.ones { 4 }:shard(tl.mesh("x=2"):spec "x"):sum():item() == 4)
			  assert(tl.backend():spec().memory == 64e9 and tl.backend():spec().price == 3)
			end`,
		"estimate": `
			local function seconds(backend)
			  local settings = training(backend)
			  settings.tp = 2
			  return tl.estimate(settings).step_seconds
			end
			assert(is_near(seconds "slow", 5 * seconds "usual"))`,
		"serving": `
			local function per_token(backend)
			  return tl.serving { model = model, backend = backend, tp = 2, prompt = 16, output = 4, concurrency = 1,
			    curve = false }.tpot_seconds
			end
			local usual = per_token "usual"
			assert(per_token "slow_kernels" > 10 * usual and per_token "slow_network" > 10 * usual)`,
		"search": `
			for _, backend in ipairs { "slow_kernels", "slow_network" } do
			  local least, settings = math.huge, training(backend)
			  for _, degree in ipairs { "dp", "tp", "pp" } do
			    local one = training(backend)
			    one[degree] = 2
			    least = math.min(least, tl.estimate(one).step_seconds)
			  end
			  settings.count, settings.quiet = 1, true
			  local best = tl.search(settings)[1]
			  assert(best.report.step_seconds == least and best.command == nil)
			  assert((best.settings.pp == 2) == (backend == "slow_network"), backend)
			end`,
		"plan": `
			local function traffic(backend)
			  tl.use_backend(backend)
			  local mesh = tl.mesh("x=2")
			  local x, w = tl.abstract({ 1, 4096 }, "bf16"), tl.abstract({ 4096, 4096 }, "bf16")
			  local function f(a, b, c) return a:matmul(b):tanh():matmul(c):tanh() end
			  return tl.simulate(tl.plan(f, { x, w, w }, { mesh = mesh }):apply(), x, w, w).comm_bytes
			end
			assert(traffic "slow_kernels" > 0 and traffic "slow_network" == 0)`,
	} {
		if err := runOnSlowedChips(t, script); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAModelsPanicIsAnError(t *testing.T) {
	for _, call := range []string{"s.tp = 2 tl.estimate(s)", "s.quiet = true tl.search(s)"} {
		err := runOnSlowedChips(t, `local s = training "broken" `+call)
		if err == nil || !strings.Contains(err.Error(), "the cost model of broken panicked: no fibre") {
			t.Errorf("%s: got %v", call, err)
		}
	}
}
