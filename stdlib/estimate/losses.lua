-- The ways in which frameworks compute the cross-entropy of the logits. With a large vocabulary the logits are the
-- largest tensors of a step, so the way often decides the peak. Each gives the loss of every token.
local tl = ...
local losses = {}

---One kernel reads the logits, and another writes their gradient: 4 bytes a logit, in a 16-bit model.
losses.fused = tl.cross_entropy

---Megatron's, which keeps the exponentials in f32 for the backward pass: 6 bytes a logit.
---@param logits Tensor
---@param labels Tensor
---@return Tensor
function losses.wide(logits, labels)
  local wide = logits:cast("f32")
  local largest = tl.stop_gradient(wide):max(-1, { keepdims = true })
  local is_label = tl.arange(logits:size(-1)):eq(labels:unsqueeze(-1))
  return (wide - largest):exp():sum(-1):log() + largest:squeeze(-1) - tl.where(is_label, wide, 0):sum(-1)
end

---PyTorch's on logits cast to f32. The log-probabilities are kept, and their gradient is stored whole: 10 bytes a
---logit, or more where nothing fuses.
---@param logits Tensor
---@param labels Tensor
---@return Tensor
function losses.unfused(logits, labels)
  return -logits:cast("f32"):log_softmax():take_along(labels:unsqueeze(-1), -1):squeeze(-1)
end

return losses
