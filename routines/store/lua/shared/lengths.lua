-- The running mean of how long each piece of code takes. An agent for which it takes long has a mean of its own.
local LONG, SAMPLES = 100, 20  -- Milliseconds; how many of the latest runs weigh most.
local lengths, learnt = {}, {}

local function length_record(name)
  if lengths[name] == nil then lengths[name] = decode(call('HGET', 'lengths', name)) or false end
  return lengths[name]
end

local function own_length_name(job, code)
  return job.agent and (job.item or not job.parent) and code .. '\t' .. job.agent
end

-- Returns nothing if the code has not run lately.
local function length_of(job, code)
  local own = own_length_name(job, code)
  local record = own and length_record(own) or length_record(code)
  return record and record.mean or nil
end

local function add_sample(name, length)
  local record = length_record(name) or {mean = 0, runs = 0}
  record.runs, record.since = math.min(record.runs + 1, SAMPLES), now
  record.mean = record.mean + (length - record.mean) / record.runs
  lengths[name], learnt[name] = record, true
end

local function learn_length(job, code, length)
  local own = own_length_name(job, code)
  local has_own = own and length_record(own)
  if has_own or own and length >= LONG then add_sample(own, length) end
  if not has_own then add_sample(code, length) end
end

closers[#closers + 1] = function()
  local records = {}
  for name in pairs(learnt) do add_pair(records, name, cjson.encode(lengths[name])) end
  commit('HSET', 'lengths', records)
end
