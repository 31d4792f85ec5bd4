-- XLM-RoBERTa (Conneau et al. 2019): RoBERTa, trained on a hundred languages.
local _, host = ...
local encoder, fields = host.load("models/encoder"), host.load("models/fields")
local merged, roberta = host.load("common/helpers").merged, host.load("models/architectures/roberta")

local classes = {}
for task, class in pairs(roberta.classes) do classes[task] = "XLM" .. class end

return merged(roberta, {
  family = "xlm_roberta",
  model_type = "xlm-roberta",
  classes = classes,
  fields = encoder.fields(30522, { { "pad", "pad_token_id", fields.size, 1 } }),
})
