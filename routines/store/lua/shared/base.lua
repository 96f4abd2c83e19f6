-- Opens every script. A script's body runs as a function; its result and its events go back as JSON.
local input, settings = cjson.decode(ARGV[2]), cjson.decode(ARGV[3])
local now = tonumber(ARGV[1])
if not now then
  local clock = redis.call('TIME')
  now = clock[1] * 1000 + math.floor(clock[2] / 1000)
end

local events, counts, closers = {}, {}, {}
local soonest, wakes_beats = math.huge, true
local suspect_routine, suspect_job

local function emit(kind, routine, detail, job)
  events[#events + 1] = {kind = kind, routine = routine, detail = detail, job = job}
end

-- The caller says whether `job_ended` has a receiver in its process.
local is_ending_heard = ARGV[5] == '1'

local function count(name, amount)
  counts[name] = (counts[name] or 0) + (amount or 1)
end

local function repaired(what, routine, job)
  count('repair:' .. what)
  emit('repair', routine, what, job)
end

-- Names the row that the script is at. If it fails there, the caller flags that row and runs the script again.
local function suspect(routine, job)
  suspect_routine, suspect_job = routine, job
end

local function wake_by(moment)
  if moment < soonest then soonest = moment end
end

-- Lua's own formatting would round, and pads nothing. Padded times sort as text.
local digits_of = {}
local function digits(moment)
  digits_of[moment] = digits_of[moment] or string.format('%013d', moment)
  return digits_of[moment]
end

-- A count of zero is not stored.
local function nonzero(number)
  return number ~= 0 and number or nil
end

-- For the fields and values of HSET, or the scores and members of ZADD.
local function add_pair(list, first, second)
  local length = #list
  list[length + 1], list[length + 2] = first, second
end

-- Returns the arguments of a ZADD that gives every member one score.
local function scored(score, members)
  local list = {}
  for position, member in ipairs(members) do list[2 * position - 1], list[2 * position] = score, member end
  return list
end

local function column(rows, index)
  local values = {}
  for position, row in ipairs(rows) do values[position] = row[index] end
  return values
end

-- What was damaged by hand reads as absent, so that it stops no script.
local function decode(text)
  if not text then return nil end
  local ok, value = pcall(cjson.decode, text)
  return ok and type(value) == 'table' and value or nil
end

local function oldest(key, latest, limit)
  return call('ZRANGEBYSCORE', key, '-inf', latest, 'LIMIT', 0, limit)
end

local function first_score(key, offset)
  return tonumber(call('ZRANGE', key, offset or 0, offset or 0, 'WITHSCORES')[2])
end

-- The watchdog marks a hash as in use, and takes a mark without its hash for a loss of data.
local function drop_field(hash, field)
  if call('HDEL', hash, field) == 1 then call('HDEL', 'meta', 'has_' .. hash) end
end

local function run(body)
  local ok, reply = pcall(function()
    local result = body()
    for position = #closers, 1, -1 do  -- A piece closes before those that it builds on.
      suspect(nil, nil)
      closers[position]()
    end
    suspect(nil, nil)
    for name, amount in pairs(counts) do commit('HINCRBY', 'counters', {name, amount}) end
    check_commits()
    return cjson.encode({result or false, events})
  end)
  if not ok then
    roll_back()
    -- Trouble with a key that all rows share is no row's fault.
    local is_rows_fault = not last_key or suspect_routine and string.sub(last_key, -#suspect_routine - 1) == ':' .. suspect_routine
    local failure = {message = type(reply) == 'table' and reply.err or reply}
    if is_rows_fault then failure.routine, failure.job = suspect_routine, suspect_job end
    return cjson.encode({false, {}, failure})
  end
  apply_commits()
  -- Beats look at least once a second. The user may lack the right to publish, hence pcall.
  if wakes_beats and soonest < now + 1100 then redis.pcall('PUBLISH', P .. 'wake', '') end
  return reply
end
