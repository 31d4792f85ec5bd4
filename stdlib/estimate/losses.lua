-- The ways in which frameworks compute the cross-entropy of the logits. With a large vocabulary the logits are the
-- largest tensors of a step, so the way often decides the peak. Each gives the loss of every token.
local tl = ...
local losses = {}

-- It picks by a mask, so that the gradient stays split wherever the vocabulary is.
local function at_labels(x, labels)
  local is_label = tl.arange(x:size(-1)):eq(labels:unsqueeze(-1))
  return tl.where(is_label, x, 0):sum(-1)
end

---One kernel reads the logits, and another writes their gradient: 4 bytes a logit, in a 16-bit model.
losses.fused = tl.cross_entropy

---Megatron's, which keeps the exponentials in f32 for the backward pass: 6 bytes a logit.
---@param logits Tensor
---@param labels Tensor
---@return Tensor
function losses.wide(logits, labels)
  local wide = logits:cast("f32")
  local largest = tl.stop_gradient(wide):max(-1, { keepdims = true })
  return (wide - largest):exp():sum(-1):log() + largest:squeeze(-1) - at_labels(wide, labels)
end

---PyTorch's on logits cast to f32. The log-probabilities are kept, and their gradient is stored whole: 10 bytes a
---logit, or more where nothing fuses.
---@param logits Tensor
---@param labels Tensor
---@return Tensor
function losses.unfused(logits, labels) return -at_labels(logits:cast("f32"):log_softmax(), labels) end

return losses
