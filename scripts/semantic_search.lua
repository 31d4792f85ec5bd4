-- Searches a folder of text by meaning.
local flags = tl.flags {
  about = "Finds the paragraphs that best answer --query, or each line that you type. First run tlua pull NAME.",
  { "folder", "its .txt and .md files are searched, in subfolders too", default = "." },
  { "query", "what to look for" },
  { "count", "how many paragraphs to show", default = 3, min = 1, whole = true },
  { "model", "it makes a vector of each text", default = "sentence-transformers/all-MiniLM-L6-v2" },
  { "reranker", "a cross-encoder that orders the finds, such as cross-encoder/ms-marco-MiniLM-L6-v2" },
}

local PASSAGE_BYTES = 800 -- About 200 tokens. A model reads only so far, so a longer paragraph is cut into several.
local CANDIDATES = 30 -- How many finds a reranker is given.
local BYTE_ORDER_MARK = "\239\187\191"

local model, reranker = tl.models.load(flags.model), flags.reranker and tl.models.load(flags.reranker)
local passages = {}

local function printable(text) return (text:gsub("%c", " ")) end

-- Nil for a file that is not UTF-8, which the tokenizer refuses.
local function read_text(path)
  local file = assert(io.open(path, "rb"))
  local text = file:read("*a"):gsub("^" .. BYTE_ORDER_MARK, "")
  file:close()
  local is_text, problem = pcall(model.tokenizer.encode, model.tokenizer, text)
  if is_text then return text end
  io.stderr:write(("Leaving out %s: %s\n"):format(printable(path), problem:match("encode: (.*)") or problem))
end

local function add_passages(path, text)
  local passage, number = nil, 0
  for line in (text .. "\n"):gmatch("(.-)\n") do
    number = number + 1
    if not line:find("%S") then passage = nil end
    for word in line:gmatch("%S+") do
      if passage and #passage.text + #word < PASSAGE_BYTES then
        passage.text = passage.text .. " " .. word
      else
        passage = { place = path .. ":" .. number, text = word }
        table.insert(passages, passage)
      end
    end
  end
end

for _, path in ipairs(tl.list_files(flags.folder)) do
  local is_searched = path:lower():find("%.txt$") or path:lower():find("%.md$")
  local text = is_searched and read_text(path)
  if text then add_passages(path, text) end
end
if #passages == 0 then error(flags.folder .. " has no text in a .txt or .md file", 0) end

local function texts_of(list)
  local texts = {}
  for i, passage in ipairs(list) do texts[i] = passage.text end
  return texts
end

-- The product of two unit vectors is the cosine of their angle.
local function unit_vectors(texts)
  local vectors = model.embed(model.params, texts)
  return vectors / tl.linalg.norm(vectors, -1, { keepdims = true })
end

local index = unit_vectors(texts_of(passages))

local function nearest(query, count)
  local scores, rows = index:matmul(unit_vectors(query)):topk(math.min(count, #passages))
  local found = {}
  for i, row in ipairs(rows:totable()) do
    local passage = passages[row + 1]
    found[i] = { place = passage.place, text = passage.text, score = scores[i - 1]:item() }
  end
  return found
end

-- A cross-encoder reads the query with each passage. That judges better, but is too slow for all of them.
local function reranked(query, candidates)
  local found = reranker.rerank(reranker.params, query, texts_of(candidates))
  for _, find in ipairs(found) do find.place = candidates[find.index].place end
  return found
end

local function search(query)
  local found = nearest(query, reranker and math.max(flags.count, CANDIDATES) or flags.count)
  if reranker then found = reranked(query, found) end
  for i = 1, math.min(flags.count, #found) do
    print(("%.2f  %s\n      %s"):format(found[i].score, printable(found[i].place), printable(found[i].text)))
  end
end

if flags.query then
  search(flags.query)
  return
end
io.stderr:write(("%d passages. Type a query on each line.\n"):format(#passages))
for query in io.lines() do search(query) end
