-- Takes erased children out of their parents' counts. A row is {parent, state}. Returns those whose parent is gone.
--@include endings
local orphans = {}
load_jobs(column(input.rows, 1))
for _, row in ipairs(input.rows) do
  local parent, state = jobs[row[1]], row[2]
  if not parent then
    orphans[#orphans + 1] = row
  elseif parent.children and parent.children[state] then
    touch(parent)
    parent.children[state], parent.checked = nonzero(parent.children[state] - 1), nil
    if parent.last_served == input.agent then parent.last_served = nil end
    if parent.state == State.PARTIAL then settle_parent(parent) end
  end
end
return orphans
