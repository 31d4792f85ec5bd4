-- One row of a generation: its tokens so far, their text, and why it has ended.
local _, host = ...
local helpers, text_after = host.load("common/helpers"), host.load("models/generation/text")

---@class Answer
---@field ids integer[] The prompt and the new tokens.
---@field new_ids integer[]
---@field text table? Only if the answer is text, or has stop strings.
---@field reason "eos"|"stop"|"count"|"callback"|nil Why it has ended, once it has.
local Answer = {}
Answer.__index = Answer

-- Takes the next token. Returns the text that it settles, if the answer has text.
function Answer:add(id)
  table.insert(self.ids, id)
  table.insert(self.new_ids, id)
  local is_eos = helpers.contains(self.eos, id)
  self.reason = is_eos and "eos" or #self.new_ids == self.count and "count" or nil
  if not self.text then return nil end

  local piece, has_stopped = self.text:add(not is_eos and id or nil, self.reason ~= nil)
  if has_stopped then self.reason = "stop" end
  return piece
end

---@param prompt integer[]
---@param form "ids"|"text"|"chat"
---@param count integer the most tokens to add
---@param options GenerateOptions
---@param model Model
---@return Answer
return function(prompt, form, count, options, model)
  local answer = { ids = helpers.merged(prompt), new_ids = {}, count = count, eos = options.eos }
  if count == 0 then answer.reason = "count" end
  if form ~= "ids" or #options.stop > 0 then
    answer.text = text_after(model.tokenizer, form == "chat" and {} or prompt, options.stop)
  end
  return setmetatable(answer, Answer)
end
