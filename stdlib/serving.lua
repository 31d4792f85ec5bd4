-- Predicts how an engine serves a model of tl.models: a few steps are traced, and the requests are simulated.
local _, host = ...
local settings_of, deployment_of = host.load("serving/settings"), host.load("serving/deployment")
local notes_of = host.load("serving/notes")

---@class ServingSettings
---@field model string|table A preset, the path of a config.json, or a table as `tl.models.config` takes.
---@field backend? string|Backend The current one by default.
---@field tp? integer Tensor parallelism. The degrees are 1 by default, and a replica has tp·pp devices.
---@field pp? integer Pipeline stages.
---@field ep? integer Expert parallelism, on the devices of tp.
---@field replicas? integer As many as the cluster holds by default.
---@field prefill? { replicas: integer?, tp: integer?, pp: integer?, ep: integer? } A pool that only reads prompts.
---@field dtype? "bf16"|"f16"|"f32" "bf16" by default.
---@field matmul_dtype? "fp8"|"fp4"|"int8" That of the layers' weights and products.
---@field quantize? "int8"|"int4"|"mxfp4" That of the layers' weights alone; the last is only of the experts.
---@field kv_dtype? "fp8" That of the cache. `dtype` by default.
---@field engine? string|table "vllm" (the default), "trtllm" or "sglang", or switches with `like`.
---@field max_batch? integer The most sequences that a replica runs at once. The engine's by default.
---@field max_tokens? integer The most tokens in a step. The engine's by default.
---@field prompt? integer Tokens in a prompt, on average.
---@field output? integer Tokens in an answer, on average.
---@field spread? number The share of its mean by which a length may vary either way.
---@field prefix? integer The first tokens of a prompt, which all share.
---@field trace? string A CSV or JSON Lines file of requests, in place of `prompt` and `output`.
---@field time_unit? "days"|"s"|"ms"|"us"|"ns" That of the trace's times.
---@field concurrency? integer Clients, each of which waits for its answer. As many as fit by default.
---@field static? boolean The clients are one batch, which runs to its end.
---@field rate? number Requests a second, in place of clients.
---@field seed? integer
---@field curve? boolean Whether to sweep the number of clients too; true by default.

---Predicts the throughput and the latencies of serving a load. If the model does not fit or the rate is too high, the
---report has a `problem` in their place.
---@param settings ServingSettings
---@return ServingReport
local function serving(settings)
  settings = settings_of.complete("serving", settings)
  return host.serving.predict(deployment_of(settings), settings.shown, notes_of(settings), settings.curve)
end

return serving
