-- Makes the sorted index agree with a hash of flows or agents, for these ids.
for _, id in ipairs(input.ids) do
  if call('HEXISTS', input.hash, id) == 1 then
    call('ZADD', 'index', 0, input.prefix .. id)
  else
    call('ZREM', 'index', input.prefix .. id)
  end
end
