-- Reading a routine's entry, whose layout `model/entry.py` declares.
local function field_of(entry, position)
  if not entry then return nil end
  local first = 1
  for _ = 2, position do
    first = string.find(entry, '\t', first, true)
    if not first then return nil end
    first = first + 1
  end
  return string.sub(entry, first, (string.find(entry, '\t', first, true) or 0) - 1)
end

local function generation_of(entry)
  return tonumber(field_of(entry, Entry.GENERATION) or '')
end

local function is_disabled(entry)
  return string.find(field_of(entry, Entry.POLICY) or '', '"enabled":false', 1, true) ~= nil
end

local function policy_of(routine)
  return decode(field_of(call('HGET', 'routines', routine), Entry.POLICY)) or {}
end

-- Returns nothing for a routine that is not a flow's.
local function flow_id(routine)
  if string.sub(routine, 1, #Name.FLOW) == Name.FLOW then return string.sub(routine, #Name.FLOW + 1) end
end
