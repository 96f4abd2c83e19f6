-- Takes the runs that have been written to the table off their tallies. A row is {id, count}.
local left, settled = {}, {}
for position, text in ipairs(bulk('HMGET', 'tallies', column(input.rows, 1))) do
  local id, written = unpack(input.rows[position])
  local total, rest = string.match(text or '', '^(%d+)( .*)')
  if total and tonumber(total) > written then
    add_pair(left, id, (total - written) .. rest)
  else
    settled[#settled + 1] = id
  end
end
commit('HSET', 'tallies', left)
commit('HDEL', 'tallies', settled)
