package serving

import (
	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/report"
)

// Pool is some replicas of a model, all laid out alike.
type Pool struct {
	Replicas int `json:"replicas"`
	// StageDevices is the degree of tensor parallelism.
	StageDevices int     `json:"stage_devices"`
	Stages       []Stage `json:"stages"`
	// TokenBytes is what a stage sends to the next for each token.
	TokenBytes int64 `json:"token_bytes"`

	Tracer Tracer
	Traces *Traces
}

func (p Pool) replicaDevices() int { return p.StageDevices * len(p.Stages) }

func (p Pool) devices() int { return p.Replicas * p.replicaDevices() }

// pool is a [Pool] under an engine, on a backend.
type pool struct {
	Pool
	engine Engine
	model  sim.Model
	steps  *steps
	// cache is the tightest of the caches, which has one for each stage.
	cache  cache
	caches []cache
	// busiestShare is the share of the layers that the fullest stage has.
	busiestShare float64
	// oneToken is the cost of the smallest step.
	oneToken cost
	// hasOwnAllReduce says that the engine's own kernels take the place of the collective library's.
	hasOwnAllReduce bool
	// sends remembers sendSeconds, which asks the model about every stage.
	sends map[int]float64
}

// newPool sizes the cache for sequences of a typical length.
func newPool(p Pool, model sim.Model, e Engine, prefix, length int) *pool {
	var windows []Window
	layers, mostLayers := 0, 0
	for _, stage := range p.Stages {
		windows = append(windows, stage.Windows...)
		layers, mostLayers = layers+stage.Layers, max(mostLayers, stage.Layers)
	}
	launch := model.Compute(sim.Kernel{})
	s := newSteps(p.Tracer, p.Traces, launch, windows)
	result := &pool{Pool: p, engine: e, model: model, steps: s, busiestShare: float64(mostLayers) / float64(layers)}
	result.sends = map[int]float64{}
	result.hasOwnAllReduce = sharesMemory(model, p.StageDevices)
	sizeCaches := func(workBytes int64) {
		result.caches = list.Map(p.Stages, func(stage Stage) cache {
			return newCache(stage, model, e, workBytes, prefix)
		})
		result.cache = tightest(result.caches, length)
	}
	sizeCaches(0)
	if result.cache.memory.CacheBytes > 0 { // Nothing is traced for a model whose weights do not fit.
		sizeCaches(s.workBytes(e.MaxTokens))
		result.oneToken = s.prompt(1)
	}
	return result
}

// largestBatch is how many sequences of a length a replica runs at once.
func (p *pool) largestBatch(length int) int {
	return min(p.cache.sequences(length), p.engine.MaxBatch, p.engine.MaxTokens*len(p.Stages))
}

// microBatch is the part of a step that goes through the stages together.
type microBatch struct {
	decodes int
	chunks  []chunk
}

// decodesLike reports whether two micro-batches only decode, and as many sequences. Most of a pipeline's are alike.
func (m microBatch) decodesLike(other microBatch) bool {
	return len(m.chunks) == 0 && len(other.chunks) == 0 && m.decodes == other.decodes
}

// chunk is the part of a prompt that one step reads.
type chunk struct {
	request      *request
	tokens, past int
	// isLast says that it gives the sequence a token.
	isLast bool
}

// price returns the time of a step, in which the sequences that decode have some mean context.
//
// A pipeline has a micro-batch for each stage, all on their way at once. Each must pass all stages before it goes round
// again, and the busiest stage must take them all. The longer of those two times sets the pace.
func (p *pool) price(step []microBatch, context int) report.ServingTime {
	var all, layers, head report.ServingTime
	var roundTrip, busiestStage float64
	sequences := 0
	for i, m := range step {
		tokens, sampled := m.decodes, m.decodes
		for _, c := range m.chunks {
			tokens += c.tokens
			if c.isLast {
				sampled++
			}
		}
		if tokens == 0 {
			continue
		}
		if i == 0 || !m.decodesLike(step[i-1]) {
			layers, head = p.layersTime(m, context), p.headTime(sampled)
		}
		roundTrip = max(roundTrip, layers.Total()+head.Total()+p.sendSeconds(tokens))
		busiestStage += p.busiestShare*layers.Total() + head.Total()
		all = all.Plus(1, layers).Plus(1, head)
		sequences += sampled
	}
	host := report.ServingTime{Host: p.engine.StepSeconds + p.engine.SequenceSeconds*float64(sequences)}
	return host.Plus(max(roundTrip, busiestStage)/all.Total(), all)
}

func (p *pool) layersTime(m microBatch, context int) report.ServingTime {
	decoding := p.timeOf(p.steps.decode(m.decodes, context), p.oneToken)
	if len(m.chunks) == 0 {
		return decoding
	}
	mixed := p.steps.mixed(m.chunks, m.decodes, context)
	whole := p.timeOf(mixed, p.oneToken)
	time := decoding
	time.Collectives = whole.Collectives
	time.Prefill = max(whole.Total()-time.Total(), 0)
	// The host runs ahead of the devices, so they wait for it only if it needs longer than they do.
	time.Host = max(mixed.kernels*p.engine.Dispatch-time.Total(), 0)
	return time
}

func (p *pool) headTime(sequences int) report.ServingTime {
	return p.timeOf(p.steps.head(sequences), p.steps.head(1))
}

// timeOf is the time that the engine takes for a cost, given that of the same work on one token.
func (p *pool) timeOf(c, oneToken cost) report.ServingTime {
	e := &p.engine
	launches := c.kernels * e.LaunchShare * p.steps.launch
	collectives := c.collectives
	if p.hasOwnAllReduce {
		latency := min(c.collectives, oneToken.collectives)
		collectives = e.LatencyShare*latency + e.TransferTime*(c.collectives-latency)
	}
	return report.ServingTime{
		Weights:     launches + c.matmuls + e.TrafficShare*c.elementwise,
		Attention:   c.attention,
		Collectives: collectives,
	}
}

// sharesMemory reports whether the first devices can read each other's memory over links of their own.
func sharesMemory(model sim.Model, devices int) bool {
	if devices == 1 {
		return false
	}
	link := model.Communicate(sim.Traffic{Kind: "all_reduce", Bytes: 1, Group: list.Range(0, devices)}).Link
	return link == "nvlink" || link == string(sim.Mesh)
}

// sendSeconds is the time that some tokens spend between the stages. Each device sends its share of them.
func (p *pool) sendSeconds(tokens int) float64 {
	seconds, known := p.sends[tokens]
	if known || len(p.Stages) == 1 {
		return seconds
	}
	bytes := float64(tokens) * float64(p.TokenBytes) / float64(p.StageDevices)
	for stage := 1; stage < len(p.Stages); stage++ {
		seconds += copySeconds(p.model, (stage-1)*p.StageDevices, stage*p.StageDevices, bytes)
	}
	p.sends[tokens] = seconds
	return seconds
}

func copySeconds(model sim.Model, from, to int, bytes float64) float64 {
	return model.Communicate(sim.Traffic{Kind: "permute", Bytes: bytes, Group: []int{from, to}}).Seconds
}
