-- Takes the marks off jobs that have been copied, but not off those that have changed since.
local copied = {}
for position, score in ipairs(bulk('ZMSCORE', 'unarchived', column(input.marks, 1))) do
  local id, marked = unpack(input.marks[position])
  if tonumber(score) == tonumber(marked) then copied[#copied + 1] = id end
end
commit('ZREM', 'unarchived', copied)
