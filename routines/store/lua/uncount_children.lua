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
    if parent.state == State.PARTIAL then
      local ended = parent.since
      settle_parent(parent)
      if scores[parent] then parent.since, scores[parent] = ended, ended end  -- It has not ended anew.
    end
  end
end
return orphans
