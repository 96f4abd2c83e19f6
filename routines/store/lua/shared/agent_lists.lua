-- The agents that a fan-out has yet to give a child: a list for each queue, and a position in it.
-- A list is pages of lines, "agent<TAB>delay<TAB>reason to skip it". Lists that have a page alike store it once.
--@include waiting
local DIGEST_LENGTH = 16
local ITEMS = 'items'  -- The name of a flow's one list, which has no pages: see items.lua.
local agent_lists = {}

local function list_resource(parent_id, name)
  return 'children\t' .. parent_id .. '\t' .. name
end

local function agent_list(parent_id, name)
  local resource = list_resource(parent_id, name)
  if agent_lists[resource] == nil then
    agent_lists[resource] = decode(call('HGET', 'agent_lists:' .. parent_id, name)) or false
  end
  return agent_lists[resource]
end

local function add_page(parent_id, name, blank, lines)
  local resource, list = list_resource(parent_id, name), agent_list(parent_id, name) or blank
  agent_lists[resource], list.pages, list.offset = list, list.pages or '', list.offset or 1
  add_resource(resource)
  if #lines == 0 then return list end
  local text = table.concat(lines, '\n') .. '\n'
  local digest = string.sub(redis.sha1hex(text), 1, DIGEST_LENGTH)
  call('HINCRBY', 'agent_page_users', digest, 1)
  call('HSET', 'agent_pages', digest, text)  -- Even if it is there: an erasure may have blanked a line.
  list.pages, list.left = list.pages .. digest, (list.left or 0) + #lines
  return list
end

local function first_page(list)
  return call('HGET', 'agent_pages', string.sub(list.pages, 1, DIGEST_LENGTH)) or ''
end

local function drop_first_page(list)
  local digest = string.sub(list.pages, 1, DIGEST_LENGTH)
  if call('HINCRBY', 'agent_page_users', digest, -1) <= 0 then
    call('HDEL', 'agent_page_users', digest)
    call('HDEL', 'agent_pages', digest)
  end
  list.pages, list.offset = string.sub(list.pages, DIGEST_LENGTH + 1), 1
end

local function drop_list(parent_id, name)
  agent_lists[list_resource(parent_id, name)] = nil
  call('HDEL', 'agent_lists:' .. parent_id, name)
  drop_resource(list_resource(parent_id, name))
end

closers[#closers + 1] = function()
  for resource, list in pairs(agent_lists) do
    local parent_id, name = string.match(resource, '^children\t([^\t]*)\t(.*)')
    if list then commit('HSET', 'agent_lists:' .. parent_id, {name, cjson.encode(list)}) end
  end
end
