-- Compares one module of modules.zip, whose files start with `stem`, with what JAX computed.
local stem = ...
local tensors = tl.load(stem .. ".safetensors")

local function numbered(prefix)
  local found = {}
  while tensors[prefix .. #found] do found[#found + 1] = tensors[prefix .. #found] end
  return found
end

local function type_of(x) return x:dtype() .. "[" .. table.concat(x:shape(), ",") .. "]" end

local function tolerance_of(x)
  if stem:find "bf16$" then return 5e-2 end
  return x:dtype() == "f32" and 2e-4 or 0
end

local function agree(got, want, tolerance)
  local near = (got - want):abs():le(tolerance * (1 + want:abs()))
  local both_nan = got:isnan():logical_and(want:isnan())
  return near:logical_or(got:eq(want)):logical_or(both_nan):all():item()
end

local function compare(what, results, wanted)
  assert(#results == #wanted, what .. ": " .. #results .. " results, want " .. #wanted)
  for i, want in ipairs(wanted) do
    local got = results[i]:unshard()
    if type_of(got) ~= type_of(want) or not agree(got:cast "f64", want:cast "f64", tolerance_of(want)) then
      error(("%s: result %d is\n%s\nbut JAX gives\n%s"):format(what, i - 1, tostring(got), tostring(want)))
    end
  end
end

local pretty, generic = tl.stablehlo.load(stem .. ".mlir"), tl.stablehlo.load(stem .. ".generic")
local inputs, outputs = numbered "in", numbered "out"
compare("pretty", { pretty(unpack(inputs)) }, outputs)
compare("generic", { generic(unpack(inputs)) }, outputs)
compare("exported", { tl.stablehlo.parse(pretty:stablehlo())(unpack(inputs)) }, outputs)
if tensors.gradient0 then
  compare("gradient", tl.grad(function(all) return pretty(unpack(all)) end)(inputs), numbered "gradient")
end

local located = tl.simulate(pretty, unpack(pretty:parameters()))
local bare = tl.simulate(generic, unpack(generic:parameters()))
assert(located.comm_bytes == bare.comm_bytes and located.peak_bytes == bare.peak_bytes, "locations change the figures")
for _, collective in ipairs(located.collectives) do
  assert(collective.where:find "^%a+%.py:%d+$", collective.where .. " is no line of the program")
end
