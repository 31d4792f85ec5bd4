-- luacheck: ignore

---A backend, and whether programs may run on it.
---@class Client
local Client = {}

---A client of a backend, by default the current one. A compile-only client refuses to execute.
---@param options? { kind: "local"|"compile_only"|nil, backend: string|Backend|nil }
---@return Client
function tl.client(options) end

---The backend.
---@return Backend
function Client:backend() end

---A builder of a computation for this client.
---@param name? string
---@return Builder
function Client:builder(name) end

---Compiles a computation for the backend.
---@param computation Computation
---@return Executable
function Client:compile(computation) end

---Runs a computation on a list of arguments, which must be on its devices already.
---@param computation Computation|Executable
---@param arguments? Tree[]
---@return any ...
function Client:execute(computation, arguments) end

---Copies a tensor to the host.
---@param x Tensor
---@return Tensor
function Client:transfer(x) end

---A compiled computation. Call it to run it.
---@class Executable
---@overload fun(...: any): any

---A program. Call it to run it, or print it to read it.
---@class Computation: function
---@overload fun(...: any): any
local Computation = {}

---An abstract tensor for each parameter.
---@return Tensor[]
function Computation:parameters() end

---The text of one device's program, with its collectives.
---@return string
function Computation:partitioned() end

---The devices of the parameters and results, and the copies between devices.
---@return { parameters: string[], results: string[], copies: { from: string, to: string, where: string }[] }
function Computation:placement() end

---Builds a computation from parameters and constants, to which ops apply as to any tensor.
---@class Builder
local Builder = {}

---A builder for the current backend.
---@param name? string
---@return Builder
function tl.builder(name) end

---A constant, as `tl.tensor` makes.
---@param data TensorLike
---@param dtype? DType
---@return Tensor
function Builder:constant(data, dtype) end

---A parameter. They count from 0.
---@param number integer
---@param shape integer[]
---@param dtype? DType
---@param name? string
---@param attr? DistAttr
---@return Tensor
function Builder:parameter(number, shape, dtype, name, attr) end

---Random numbers from `low` up to but not including `high`.
---@param low Tensor|number
---@param high Tensor|number
---@param shape integer[]
---@return Tensor
function Builder:rng_uniform(low, high, shape) end

---Normally distributed numbers.
---@param mean Tensor|number
---@param std Tensor|number
---@param shape integer[]
---@return Tensor
function Builder:rng_normal(mean, std, shape) end

---Whether a value depends on no parameter and no random value.
---@param value Tensor
---@return boolean
function Builder:is_constant(value) end

---Computes a constant value, on cpu:0.
---@param value Tensor
---@param options? { layout: integer[]? } the axes from minor to major
---@return Tensor
function Builder:compute_constant(value, options) end

---The computation that has these results.
---@param ... Tree
---@return Computation
function Builder:build(...) end
