-- Two chips with round figures and no overheads, so that each prediction can be checked by hand. Each does 1 GFLOP,
-- reads or writes 100 MB of memory, and receives 10 MB in a millisecond.
tl.define_chip("toy", {
  kind = "tpu", flops = 1e12, flops_f32 = 1e12, memory = 16e9, memory_bandwidth = 100e9, link_bandwidth = 10e9,
  network_bandwidth = 1e9, host_bandwidth = 1e9, torus_axes = 1, tile = 1,
  matmul_efficiency = 1, memory_efficiency = 1, link_efficiency = 1,
  kernel_latency = 0, collective_latency = 0, link_latency = 0, link_ramp = 0, link_drag = 0, unhidden = 0,
})
tl.use_backend("toy_2")

local toy = { mesh = tl.mesh("x=2") }

---An abstract bf16 tensor in a layout.
function toy.tensor(shape, spec) return tl.abstract(shape, "bf16", toy.mesh:spec(spec)) end

---Simulates, and prints the milliseconds.
function toy.time(...)
  local r = tl.simulate(...)
  print(("step %.3g ms = compute %.3g + exposed %.3g + idle %.3g; collectives %.3g"):format(
    1e3 * r.step_seconds, 1e3 * r.compute_seconds, 1e3 * r.exposed_seconds, 1e3 * r.idle_seconds, 1e3 * r.comm_seconds))
  return r
end

local CATEGORIES = { "parameters", "gradients", "optimizer", "activations", "arguments", "results", "temporaries" }

---Simulates, and prints the bytes at the peak.
function toy.memory(...)
  local r, parts = tl.simulate(...), {}
  for _, name in ipairs(CATEGORIES) do
    if r.memory[name] > 0 then parts[#parts + 1] = name .. " " .. r.memory[name] end
  end
  print(("peak %d = %s"):format(r.peak_bytes, table.concat(parts, " + ")))
end

---Simulates, and prints the collectives.
function toy.traffic(...)
  local r = tl.simulate(...)
  print(("the busiest device receives %d bytes"):format(r.comm_bytes))
  for _, row in ipairs(r.collectives) do
    print(("%d %s, %d bytes; %s"):format(row.count, row.kind, row.bytes, row.why))
    for _, remedy in ipairs(row.remedies) do print(("  try %s as [%s]"):format(remedy.name, remedy.spec)) end
  end
end

return toy
