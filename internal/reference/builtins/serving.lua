-- luacheck: ignore

---What `tl.serving` predicts. With a `problem` it has no throughput and no latencies. It prints as a summary.
---@class ServingReport
---@field backend string
---@field settings table
---@field devices integer Those of all replicas.
---@field replicas integer
---@field prefill_replicas integer? Those of a pool that only reads prompts.
---@field fits boolean Whether the devices hold the model and the longest request.
---@field sustainable boolean Whether they also keep up with the load.
---@field problem string?
---@field tokens_per_second number? Of output, on all devices.
---@field requests_per_second number?
---@field concurrency integer? The clients of a closed load.
---@field max_rate number? Under any other, the most requests a second that are answered.
---@field ttft_seconds number? The mean time to first token.
---@field tpot_seconds number? The mean time per output token after the first.
---@field ttft Percentiles?
---@field tpot Percentiles?
---@field device_hours_per_million number? For a million tokens of output, with their prompts.
---@field cost_per_million number? That at the cluster's price, if it has one.
---@field memory table<string, integer> The bytes of the fullest device, by what they are for.
---@field cache_sequences integer The requests of the mean length that a replica's cache holds.
---@field cache_tokens integer Their tokens.
---@field mean_batch number? The sequences that decode in a step of a replica.
---@field preempted number How often a request loses its place in the cache, on average.
---@field time table<string, number> Shares of a replica's time: prefill, weights, attention, collectives and host.
---@field bottleneck string?
---@field transfer_seconds number? For the cache of a mean prompt to go from one pool to the other.
---@field curve { concurrency: integer, tokens_per_second: number, ttft_seconds: number, tpot_seconds: number }[]
---@field notes string[]
local ServingReport = {}

---All the fields as a plain table, with the same contents as a saved .json file.
---@return table
function ServingReport:totable() end

---Writes a page (.html) or JSON (.json).
---@param path string
function ServingReport:save(path) end

---@alias Percentiles { p50: number, p90: number, p99: number }
