-- Replaces the items of a short list that `revised` names, or drops those for which it has an empty text.
local kept = {}
local items = call('LRANGE', input.key, 0, -1)
for position = #items, 1, -1 do
  local item = input.revised[items[position]] or items[position]
  if item ~= '' then kept[#kept + 1] = item end
end
commit('LPUSH', input.key, kept)
if #kept > 0 then call('LTRIM', input.key, 0, #kept - 1) else call('UNLINK', input.key) end
