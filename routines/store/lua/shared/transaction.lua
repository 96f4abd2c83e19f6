-- All or nothing, which Redis does not give a script that fails halfway. Keys are named without their prefix.
local P = KEYS[1]
local MOST_ARGUMENTS = 4000  -- Lua's `unpack` has a limit.
local journal, commits, known_reads = {}, {}, {}
local last_key

-- Writes that take effect at once: how to read what they replace, and where their members stand.
local HASH_PAIRS, SCORED, MEMBERS = {'HMGET', 1, 2}, {'ZMSCORE', 2, 2}, {'SMISMEMBER', 1, 1}
local UNDOABLE = {
  HSET = HASH_PAIRS, HSETNX = HASH_PAIRS, HINCRBY = HASH_PAIRS, HDEL = {'HMGET', 1, 1},
  ZADD = SCORED, ZINCRBY = SCORED, ZREM = {'ZMSCORE', 1, 1}, SADD = MEMBERS, SREM = MEMBERS,
}
-- Writes that cannot be undone wait for the commit, so the script does not see them.
local IRREVERSIBLE = {
  LPUSH = true, LSET = true, LTRIM = true, SET = true, PEXPIRE = true, PERSIST = true, DEL = true, UNLINK = true,
  ZREMRANGEBYRANK = true, ZREMRANGEBYSCORE = true, ZREMRANGEBYLEX = true,
}

local READS = ' EXISTS GET HEXISTS HGET HGETALL HKEYS HLEN HMGET HRANDFIELD HSCAN HSTRLEN HVALS LINDEX LRANGE SISMEMBER'
  .. ' SCARD SMEMBERS SMISMEMBER ZCARD ZCOUNT ZLEXCOUNT ZMSCORE ZRANDMEMBER ZRANGE ZRANGEBYLEX ZRANGEBYSCORE ZREVRANGEBYLEX ZSCORE '

-- Writes once the script has succeeded. It is the cheap way to write what the script will not read again.
local function commit(command, key, arguments)
  if #arguments > 0 then commits[#commits + 1] = {command, P .. key, arguments} end
end

local function checked(reply)
  if type(reply) == 'table' and reply.err then
    -- Name the line that asked for it. A tail call leaves no position, so look further up.
    local level, position = 3, ''
    while position == '' and level < 8 do level, position = level + 1, select(2, pcall(error, '', level + 1)) end
    error(position .. reply.err, 0)
  end
  last_key = nil
  return reply
end

local function call(command, key, ...)
  if IRREVERSIBLE[command] then
    commits[#commits + 1] = {command, P .. key, {...}}
    return
  end
  last_key = key
  local write = UNDOABLE[command]
  if write then
    local arguments, members = {...}, {}
    local flags = command == 'ZADD' and #arguments % 2 or 0
    for position = write[2] + flags, #arguments, write[3] do members[#members + 1] = arguments[position] end
    journal[#journal + 1] = {write[1], P .. key, members, checked(redis.pcall(write[1], P .. key, unpack(members)))}
  elseif not known_reads[command] then
    known_reads[command] = string.find(READS, ' ' .. command .. ' ', 1, true) or error(command .. ' cannot be undone', 2)
  end
  local reply = checked(redis.pcall(command, P .. key, ...))
  return reply
end

-- Runs a variadic command on any number of arguments, and joins the replies that are lists.
local function bulk(command, key, arguments)
  if #arguments == 0 then return {} end
  if #arguments <= MOST_ARGUMENTS then return call(command, key, unpack(arguments)) end
  local replies = {}
  for first = 1, #arguments, MOST_ARGUMENTS do
    local reply = call(command, key, unpack(arguments, first, math.min(first + MOST_ARGUMENTS - 1, #arguments)))
    for _, value in ipairs(type(reply) == 'table' and reply or {}) do replies[#replies + 1] = value end
  end
  return replies
end

local function roll_back()
  for position = #journal, 1, -1 do
    local read, key, members, values = unpack(journal[position])
    for index, member in ipairs(members) do
      local old = values[index]
      if read == 'SMISMEMBER' then
        redis.call(old == 1 and 'SADD' or 'SREM', key, member)
      elseif not old then
        redis.call(read == 'HMGET' and 'HDEL' or 'ZREM', key, member)
      elseif read == 'HMGET' then
        redis.call('HSET', key, member, old)
      else
        redis.call('ZADD', key, old, member)
      end
    end
  end
end

-- A key of the wrong type is all that could fail a commit halfway: a full Redis refuses only a first write.
local function check_commits()
  local lengths = {H = 'HLEN', Z = 'ZCARD', L = 'LLEN', S = 'SCARD'}  -- Each fails on any other type.
  for position = 1, #commits do
    local command, key = commits[position][1], commits[position][2]
    local length = command ~= 'SET' and lengths[string.sub(command, 1, 1)]
    local reply = length and redis.pcall(length, key)
    if type(reply) == 'table' then error(reply.err .. ': ' .. key) end
  end
end

local function apply_commits()
  for _, write in ipairs(commits) do
    local arguments = write[3]
    if #arguments <= MOST_ARGUMENTS then
      redis.call(write[1], write[2], unpack(arguments))
    else
      for first = 1, #arguments, MOST_ARGUMENTS do
        redis.call(write[1], write[2], unpack(arguments, first, math.min(first + MOST_ARGUMENTS - 1, #arguments)))
      end
    end
  end
end
