-- Checks the options of `generate`, and fills in their defaults.
local _, host = ...
local check, merged = host.load("arguments/check"), host.load("common/helpers").merged
local id_below = host.load("models/generation/prompts").id_below

---@class GenerateOptions
---@field temperature? number Divides the logits. 0 is greedy: the default, unless one of the next three is given.
---@field top_k? integer Draws from this many likeliest tokens; 0 is all.
---@field top_p? number Draws from the fewest likeliest tokens whose probabilities add up to it.
---@field min_p? number Draws from the tokens that are at least this many times as likely as the likeliest.
---@field repetition_penalty? number Above 1, it lowers the logits of the tokens that a row already has.
---@field seed? integer By default it is drawn from `tl.random`.
---@field eos? integer|integer[] Tokens that end a row.
---@field stop? string|string[] Texts that end a row.
---@field on_token? fun(token: string|integer, row: integer?): boolean? Returning false ends the row.
---@field cache? Cache From `model.cache()`. The beginning that a prompt shares with the last call is not read again.
---@field context? integer The most positions, in place of the model's own.
---@field defaults? boolean With false, generation_config.json is not read.
---@field details? boolean Adds a second result, with each row's `reason`, `ids`, `prompt_tokens` and `cached_tokens`.

local NAME = "model.generate"

local KINDS = {
  temperature = check.non_negative,
  top_k = check.size,
  top_p = check.numbers("above 0 and at most 1", function(p) return p > 0 and p <= 1 end),
  min_p = check.numbers("from 0 to 1", function(p) return p >= 0 and p <= 1 end),
  repetition_penalty = check.positive,
  seed = check.whole,
  on_token = check.callable,
  context = check.count,
}

local STOP = check.kind("a text that is not empty", function(text) return type(text) == "string" and text ~= "" end)

-- False stands for an option that is not given.
local NAMES = {
  temperature = false, top_k = false, top_p = false, min_p = false, repetition_penalty = false, seed = false,
  eos = false, stop = false, on_token = false, cache = false, context = false, details = false, defaults = true,
}

local NEUTRAL = { temperature = 1, top_k = 0, top_p = 1, min_p = 0, repetition_penalty = 1, eos = {}, stop = {} }

local function list_of(what, value, kind)
  if type(value) ~= "table" then return { check.argument(NAME, what, value, kind) } end
  return check.argument(NAME, what, value, check.list(kind))
end

local function only_given(options)
  local given = {}
  for key, value in pairs(options) do given[key] = value or nil end
  return given
end

---@param options GenerateOptions?
---@param vocab integer
---@param folder_defaults? fun(use_file: boolean): table from generation_config.json, with `do_sample`
---@return GenerateOptions
return function(options, vocab, folder_defaults)
  local given = only_given(check.options(NAME, options, NAMES, KINDS))
  check.argument(NAME, "details", given.details, check.optional(check.boolean))
  local defaults = folder_defaults and folder_defaults(given.defaults) or {}
  for key, kind in pairs(KINDS) do
    check.argument(NAME, key .. " of generation_config.json", defaults[key], check.optional(kind))
  end

  local all = merged(NEUTRAL, defaults, given)
  local samples = given.temperature or given.top_k or given.top_p or given.min_p or defaults.do_sample
  if not samples then all.temperature = 0 end
  all.eos = list_of("eos", all.eos, id_below(vocab))
  all.stop = list_of("stop", all.stop, STOP)
  return all
end
