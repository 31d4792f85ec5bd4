-- luacheck: ignore

---The program as StableHLO text with Shardy shardings, which XLA compiles. See `help "stablehlo"`.
---@return string
function Computation:stablehlo() end
