-- Says for each {agent, is_gone} why a retry of a fan-out would leave it out, or '' if it would run.
--@include retries
local runs, reasons = runs_of(job_by(input.id)), {}
for position, row in ipairs(input.rows) do
  local agent, is_gone = unpack(row)
  reasons[position] = why_not_owed(runs, agent) or why_barred(agent, input.stored_agents, is_gone) or ''
end
return reasons
