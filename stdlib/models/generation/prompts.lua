-- The forms that prompts come in, and the answer in each. A prompt is ids, a text or the messages of a chat, and is
-- given alone or in a list.
local tl, host = ...
local check, helpers = host.load("arguments/check"), host.load("common/helpers")
local prompts = {}

local NAME = "model.generate"
local NO_TOKEN = -1 -- No model takes it for a real one.

---@class Prompts
---@field form "ids"|"text"|"chat"
---@field is_batch boolean
---@field rows integer[][]
---@field tensor Tensor? The rows, if they were given as a tensor or have one length.

-- Nil for what is not a single prompt.
local function form_of(prompt)
  if type(prompt) == "string" then return "text" end
  if check.is_tensor(prompt) then return "ids" end
  if type(prompt) ~= "table" then return nil end
  if prompt[1] == nil or type(prompt[1]) == "number" then return "ids" end
  if type(prompt[1]) == "table" and prompt[1].role then return "chat" end
end

local function refuse(prompt)
  local got = check.is_tensor(prompt) and helpers.type_text(prompt) or host.describe(prompt)
  host.fail(NAME, "a prompt must be a text, a list of messages, or integer ids with at least one token; got " .. got)
end

local function ids_of_text(text, tokenizer)
  local ids = tokenizer:encode(text)
  local template_wrote_bos = ids[1] == tokenizer.bos and ids[2] == tokenizer.bos
  if template_wrote_bos then table.remove(ids, 1) end
  if #ids == 0 then return { tokenizer.bos } end
  return ids
end

local function ids_of(prompt, form, model)
  if form == "text" then return ids_of_text(prompt, model.tokenizer) end
  if form == "chat" then return model.tokenizer:encode(model.tokenizer:chat(prompt), { special = false }) end
  if not check.is_tensor(prompt) then return prompt end
  if prompt:rank() ~= 1 or not prompt:dtype():find("^[iu]") then refuse(prompt) end
  return prompt:totable()
end

local function has_one_length(rows)
  for _, ids in ipairs(rows) do
    if #ids ~= #rows[1] then return false end
  end
  return true
end

local function of_matrix(ids)
  if not ids:dtype():find("^[iu]") then refuse(ids) end
  return { form = "ids", is_batch = true, rows = ids:totable(), tensor = ids }
end

local function of_list(list, model)
  check.argument(NAME, "prompts", list, check.list(check.kind("a prompt", form_of)))
  local form, rows = form_of(list[1]), {}
  for i, prompt in ipairs(list) do
    if form_of(prompt) ~= form then
      host.fail(NAME, ("prompts must have one form, but the first is %s and number %d is not"):format(form, i))
    end
    rows[i] = ids_of(prompt, form, model)
  end
  return { form = form, is_batch = true, rows = rows }
end

local function of_any(given, model)
  local is_tensor, form = check.is_tensor(given), form_of(given)
  if is_tensor and given:rank() == 2 then return of_matrix(given) end
  if form then
    local tensor = is_tensor and given:unsqueeze(0) or nil
    return { form = form, is_batch = false, rows = { ids_of(given, form, model) }, tensor = tensor }
  end
  if type(given) ~= "table" then refuse(given) end
  return of_list(given, model)
end

---The kind of the ids of a vocabulary.
---@param vocab integer
---@return Kind
function prompts.id_below(vocab)
  return check.numbers(("an id below %d"):format(vocab), function(id) return id >= 0 and id < vocab and id % 1 == 0 end)
end

---@param given any the argument of `generate`
---@param model Model
---@return Prompts
function prompts.read(given, model)
  local read, IDS = of_any(given, model), check.list(prompts.id_below(model.config.vocab))
  for i, ids in ipairs(read.rows) do
    check.argument(NAME, read.is_batch and ("prompts[%d]"):format(i) or "prompt", ids, IDS)
    if #ids == 0 then refuse(given) end
  end
  local is_rectangular = read.form == "ids" and has_one_length(read.rows)
  if is_rectangular then read.tensor = read.tensor or tl.tensor(read.rows, "i32") end
  return read
end

local function extended_tensor(ids, answers, filler)
  local longest, rows = 0, {}
  for _, answer in ipairs(answers) do longest = math.max(longest, #answer.new_ids) end
  if longest == 0 then return ids end
  for i, answer in ipairs(answers) do
    rows[i] = {}
    for j = 1, longest do rows[i][j] = answer.new_ids[j] or filler end
  end
  if ids:dtype() == "u64" then ids = ids:cast("i64") end -- Joined to the i32 tokens, it would become a float.
  return tl.concat({ ids, tl.tensor(rows, "i32") }, 1)
end

---Ids give the prompt and what follows it. A text or a chat gives only the new text.
---@param asked Prompts
---@param answers Answer[]
---@param eos integer[] the first fills the rows of a tensor that end early
---@return Tensor|table|string
function prompts.reply(asked, answers, eos)
  if asked.tensor then
    local ids = extended_tensor(asked.tensor, answers, eos[1] or NO_TOKEN)
    return asked.is_batch and ids or ids:squeeze(0)
  end
  local replies = {}
  for i, answer in ipairs(answers) do
    -- A list of its own, since the caller may change it and a kept cache goes by `answer.ids`.
    replies[i] = asked.form == "ids" and helpers.joined(asked.rows[i], answer.new_ids) or answer.text:whole()
  end
  return asked.is_batch and replies or replies[1]
end

return prompts
