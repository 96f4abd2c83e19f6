-- Opens every script. A script's body runs as a function; its result and its events go back as JSON.
local P, call = KEYS[1], redis.call
local input = cjson.decode(ARGV[2])
local now = tonumber(ARGV[1])
if not now then
  local clock = call('TIME')
  now = clock[1] * 1000 + math.floor(clock[2] / 1000)
end

local events, counts, closers = {}, {}, {}
local soonest = math.huge

local function emit(kind, routine, detail, job)
  events[#events + 1] = {kind = kind, routine = routine, detail = detail, job = job}
end

local function count(name, amount)
  counts[name] = (counts[name] or 0) + (amount or 1)
end

local function repaired(what, routine, job)
  count('repair:' .. what)
  emit('repair', routine, what, job)
end

local function wake_by(moment)
  if moment < soonest then soonest = moment end
end

-- Lua's own formatting would round, and pads nothing. Padded times sort as text.
local function digits(moment)
  return string.format('%013d', moment)
end

-- Runs a variadic command within Lua's limit on arguments, and joins the replies that are lists.
local function bulk(command, key, arguments)
  if #arguments == 0 then return {} end
  if #arguments <= 4000 then return call(command, P .. key, unpack(arguments)) end
  local replies = {}
  for first = 1, #arguments, 4000 do
    local reply = call(command, P .. key, unpack(arguments, first, math.min(first + 3999, #arguments)))
    if type(reply) == 'table' then
      for _, value in ipairs(reply) do replies[#replies + 1] = value end
    end
  end
  return replies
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
  return call('ZRANGEBYSCORE', P .. key, '-inf', latest, 'LIMIT', 0, limit)
end

local function first_score(key, offset)
  return tonumber(call('ZRANGE', P .. key, offset or 0, offset or 0, 'WITHSCORES')[2])
end

-- The watchdog marks a hash as in use, and takes a mark without its hash for a loss of data.
local function drop_field(hash, field)
  if call('HDEL', P .. hash, field) == 1 then call('HDEL', P .. 'meta', 'has_' .. hash) end
end

local function close(result)
  for _, closer in ipairs(closers) do closer() end
  for name, amount in pairs(counts) do call('HINCRBY', P .. 'counters', name, amount) end
  -- Beats look at least once a second. The user may lack the right to publish, hence pcall.
  if soonest < now + 1100 and not input.quiet then redis.pcall('PUBLISH', P .. 'wake', '') end
  return cjson.encode({result or false, events})
end
