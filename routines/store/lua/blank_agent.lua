-- Overwrites an agent's id with spaces in these pages of agents, so that positions in them stay right.
for _, digest in ipairs(input.digests) do
  local text = call('HGET', 'agent_pages', digest) or ''
  local start = string.find('\n' .. text, '\n' .. input.agent .. '\n', 1, true)
    or string.find('\n' .. text, '\n' .. input.agent .. '\t', 1, true)
  if start then
    local blank = string.rep(' ', #input.agent)
    call('HSET', 'agent_pages', digest, string.sub(text, 1, start - 1) .. blank .. string.sub(text, start + #blank))
  end
end
