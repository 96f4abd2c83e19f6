-- Makes items ready again: dead ones with fresh attempts, or with `strays` those that are in no list.
-- With `discard`, dead ones are deleted instead. Returns how many.
--@include passes
local name, revived = input.name, 0
local function key(part) return backlog_key(name, part) end
for _, id in ipairs(input.ids) do
  local applies
  if input.strays then
    applies = call('HEXISTS', key('items'), id) == 1 and call('SISMEMBER', key('leased'), id) == 0
      and not call('ZSCORE', key('dead'), id)
  else
    applies = call('ZREM', key('dead'), id) == 1
    if applies then call('HDEL', key('tries'), id) end
  end
  if applies then
    revived = revived + (input.discard and call('HDEL', key('items'), id) or call('ZADD', key('ready'), 'NX', now, id))
  end
end
if input.strays and revived > 0 then repaired('backlog items in no list', Name.BACKLOG .. name) end
next_pass(name)
return revived
