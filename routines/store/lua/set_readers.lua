-- Records how many processes read each of these queues.
--@include waiting
local read, unread = {}, {}
for queue, processes in pairs(input.processes) do
  if processes > 0 then add_pair(read, queue, processes) else unread[#unread + 1] = queue end
  serve_by('turn\t' .. queue, now)
  serve_by('readers\t' .. queue, now)
end
commit('HSET', 'readers', read)
commit('HDEL', 'readers', unread)
