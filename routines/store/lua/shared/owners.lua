-- Which source owns a routine or an agent. `of` is 'routines' or 'agents'.
local function owned_key(of, source)
  return 'owned:' .. of .. ':' .. source
end

-- `input.sync` is {source, serial}. The serial 0 stands for an edit of single rows, which nothing holds back.
local function is_sync()
  return input.sync and input.sync[2] ~= 0
end

-- Whether the id was put or dropped after this sync began, so that what the sync has read is out of date.
local function is_edited(id)
  return is_sync() and call('SISMEMBER', 'edited:' .. input.sync[1], id) == 1
end

-- The fencing check: only a source's latest sync may write.
local function is_superseded()
  return is_sync() and (decode(call('HGET', 'sources', input.sync[1])) or {}).serial ~= input.sync[2]
end

-- Returns {source, where to edit, what it gave} by id. A source that code no longer declares owns nothing.
local function owners_of(of, ids)
  local owners, sources = {}, call('HGETALL', 'sources')
  for position = 1, #sources, 2 do
    local name, source = sources[position], decode(sources[position + 1]) or {}
    if (source.of == 'agents') == (of == 'agents') and call('HEXISTS', 'routines', Name.SOURCE .. name) == 1 then
      for index, given in ipairs(bulk('HMGET', owned_key(of, name), ids)) do
        if given then owners[ids[index]] = {name, source.edit_at, given} end
      end
    end
  end
  return owners
end

local function disown(of, ids)
  for _, name in ipairs(call('HKEYS', 'sources')) do commit('HDEL', owned_key(of, name), ids) end
end
