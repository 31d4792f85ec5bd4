-- luacheck: ignore

---Turns text into a model's token ids and back, as Hugging Face's AutoTokenizer does.
---@class Tokenizer
---@field size integer one more than the largest id
---@field max_length integer? the most ids that the model takes, if the files say
---@field has_chat boolean whether the model has a chat template
---@field bos integer? the id that begins a text
---@field eos integer? the id that ends a text
---@field pad integer? the id of padding
---@field unk integer? the id for unknown text
---@field cls integer? the id that starts an encoder's input
---@field sep integer? the id that ends each text of an encoder's input
---@field mask integer? the id that a masked language model fills in
local Tokenizer = {}

---The tokenizer of a model's folder, of `org/name` in Hugging Face's cache, or of one tokenizer.json.
---@param source string
---@return Tokenizer
function tl.tokenizer.load(source) end

---The options of `Tokenizer:encode`.
---@class EncodeOptions
---@field pair string? a second text
---@field max_length integer? truncates to this many ids, special tokens included
---@field special boolean? false leaves out the special tokens that go around the text
---@field split_special boolean? encodes a special token's name in the text as ordinary text
---@field lowercase boolean? lowers the case first

---The ids of a text, with the special tokens that the model expects.
---@param text string
---@param options? EncodeOptions
---@return integer[]
function Tokenizer:encode(text, options) end

---The ids of several texts, padded to one length, with their mask and segments. It takes the options of `encode` too.
---@param texts string[]
---@param options? { pairs: string[]?, max_length: integer?, pad_side: "left"|"right"|nil }
---@return { ids: Tensor, mask: Tensor, types: Tensor }
function Tokenizer:encode_batch(texts, options) end

---The text of some ids, without special tokens unless `special` is true.
---@param ids integer[]|Tensor
---@param options? { special: boolean? }
---@return string
function Tokenizer:decode(ids, options) end

---The options of `Tokenizer:chat`.
---@class ChatOptions
---@field tools table[]? the JSON schemas of functions that the model may call
---@field variables table? others that the template reads
---@field add_generation_prompt boolean? false does not start the model's turn
---@field template string? Jinja to use in place of the model's template
---@field special boolean? allows special tokens in the messages of users and tools

---The text of a conversation in the model's chat template, ready for its turn. Encode it with `special = false`.
---@param messages { role: string, content: any }[]
---@param options? ChatOptions
---@return string
function Tokenizer:chat(messages, options) end

---A decoder that takes ids one at a time.
---@param options? { special: boolean? }
---@return TextStream
function Tokenizer:stream(options) end

---The id of a token, spelled as in the vocabulary, or nil.
---@param token string
---@return integer?
function Tokenizer:id(token) end

---The spelling of an id in the vocabulary, or nil.
---@param id integer
---@return string?
function Tokenizer:token(id) end

---Writes the tokenizer's files to a folder, from which transformers loads it too.
---@param folder string
function Tokenizer:save(folder) end

---Decodes ids as a model produces them, in pieces of whole UTF-8.
---@class TextStream
local TextStream = {}

---The text that an id completes, which may be "".
---@param id integer
---@return string
function TextStream:add(id) end

---What is left of an unfinished character, as U+FFFD, or "". The stream then starts afresh.
---@return string
function TextStream:finish() end
