-- The ways in which frameworks compute the cross-entropy of the logits. With a large vocabulary the logits are the
-- largest tensors of a step, so the way often decides the peak. Each gives the loss of every token.
local tl = ...
local losses = {}

-- It picks by a mask, so that the gradient stays split wherever the vocabulary is.
local function at_labels(x, labels, vocabulary) return tl.where(vocabulary:eq(labels:unsqueeze(-1)), x, 0):sum(-1) end

---One kernel reads the logits, and another writes their gradient: 4 bytes a logit in a 16-bit model, or 6 where the
---vocabulary is split.
---@param logits Tensor
---@param labels Tensor
---@return Tensor
function losses.fused(logits, labels) return tl.cross_entropy(logits, labels) end

---Megatron's, which keeps the exponentials in f32 for the backward pass: 6 bytes a logit.
---@param logits Tensor
---@param labels Tensor
---@param vocabulary Tensor the ids of all tokens, split as the logits are
---@return Tensor
function losses.wide(logits, labels, vocabulary)
  local wide = logits:cast("f32")
  local largest = tl.stop_gradient(wide):max(-1, { keepdims = true })
  return (wide - largest):exp():sum(-1):log() + largest:squeeze(-1) - at_labels(wide, labels, vocabulary)
end

---PyTorch's on logits cast to f32. The log-probabilities are kept, and their gradient is stored whole: 10 bytes a
---logit, or more where nothing fuses.
---@param logits Tensor
---@param labels Tensor
---@param vocabulary Tensor
---@return Tensor
function losses.unfused(logits, labels, vocabulary)
  return -at_labels(logits:cast("f32"):log_softmax(), labels, vocabulary)
end

return losses
